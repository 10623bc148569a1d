---
- name: Install packages
  gpuready.cluster.packages:
    names: "{{ shared_storage_wanted.packages }}"

- name: Look again for jobs, which may have started since preflight
  gpuready.cluster.probe:
  when: shared_storage_wanted.disruptive

- name: Plan around them
  gpuready.cluster.plan:
    role: shared_storage
  register: shared_storage_plan

- name: Run the NFS server
  gpuready.cluster.service:
    name: nfs-server
    restart: false
  register: shared_storage_served
  when: shared_storage_plan.serves

- name: Add exports, and keep those that may be in use
  ansible.builtin.import_tasks: export.yml
  vars:
    shared_storage_server_files: "{{ shared_storage_plan.server_files }}"

- name: Keep Ansible's user able to log in, with ssh keys in /etc/ssh/gpuready-keys if the new home lacks them
  gpuready.cluster.keep_login:
    mounts: "{{ shared_storage_plan.coming }}"
  register: shared_storage_login
  retries: "{{ 8 if 'slurm_elastic' in group_names else 0 }}"  # as for the mount below
  until: shared_storage_login is not failed

- name: Unmount what has changed or gone
  gpuready.cluster.mounts:
    unmount: "{{ shared_storage_plan.unmount }}"
    pause_slurmd: "{{ shared_storage_plan.pause_slurmd }}"
  register: shared_storage_unmounted

- name: Withdraw exports
  ansible.builtin.import_tasks: withdraw.yml
  vars:
    shared_storage_to_mount: "{{ shared_storage_plan.mount | list }}"

- name: Write files
  gpuready.cluster.files:
    files: "{{ shared_storage_plan.files }}"
    pending_dir: /var/lib/gpuready/pending/shared_storage
  register: shared_storage_files

- name: Have systemd read the units
  ansible.builtin.systemd_service:
    daemon_reload: true
  when: "'systemd' in shared_storage_files.pending"

- name: Note that nothing is pending
  ansible.builtin.file:
    path: /var/lib/gpuready/pending/shared_storage
    state: absent
  changed_when: false
  when: shared_storage_files.pending != []

- name: Mount
  gpuready.cluster.mounts:
    mount: "{{ shared_storage_plan.mount }}"
    pause_slurmd: "{{ shared_storage_plan.pause_slurmd }}"
  register: shared_storage_mounted
  # The server learns a new instance's address within 15 s.
  retries: "{{ 8 if 'slurm_elastic' in group_names else 0 }}"
  until: shared_storage_mounted is not failed

- name: Verify
  when: not ansible_check_mode
  block:
    - name: Probe again, for the folders
      gpuready.cluster.probe:
      when: >-
        shared_storage_plan.problems != [] or shared_storage_files.pending != [] or shared_storage_files is changed
        or shared_storage_plan.probe_again or shared_storage_served is changed or shared_storage_mounted is changed

    - name: Judge the folders
      gpuready.cluster.plan:
        role: shared_storage
      register: shared_storage_after

    - name: Report folders that do not work
      ansible.builtin.fail:
        msg: "{{ shared_storage_after.problems | join(' ') }}"
      when: shared_storage_after.problems != []
