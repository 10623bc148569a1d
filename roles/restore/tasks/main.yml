---
- name: Lock the cluster
  ansible.builtin.import_role:
    name: gpuready.cluster.preflight
    tasks_from: lock

- name: Probe
  gpuready.cluster.probe:

- name: Find the jobs that are at work
  gpuready.cluster.backup:
    step: find_work
  register: restore_work
  when: "'slurm_compute' in group_names"

- name: Stop, with nothing changed, unless the backup is whole, this cluster's, and knows those jobs
  gpuready.cluster.backup:
    step: judge
  register: restore_judged
  run_once: true
  any_errors_fatal: true

- name: Begin on the controller
  when: inventory_hostname == groups.slurm_control.0
  any_errors_fatal: true
  block:
    - name: Unpack the backup in /var/lib/gpuready/restore, and put back the munge key and /etc/slurm
      gpuready.cluster.backup:
        step: put_back_files
        path: "{{ restore_judged.path }}"
        work_dirs: "{{ restore_judged.work_dirs }}"

    - name: Tell the other roles that this host is being restored
      ansible.builtin.group_by:
        key: gpuready_restoring
      changed_when: false

- name: Keep the health check from taking the backup's node states for an admin's resume
  gpuready.cluster.backup:
    step: doubt_drain
  when: "'slurm_compute' in group_names"
