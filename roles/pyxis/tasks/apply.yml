---
- name: Add the site's repository
  gpuready.cluster.repository:
    steps: "{{ pyxis_plan.repository.steps }}"
    files: "{{ pyxis_plan.repository.files }}"
  any_errors_fatal: true

# A node without the plugin would run a container's job outside it, so it is turned on everywhere or nowhere.
- name: Install Pyxis, and prove that it loads
  gpuready.cluster.steps:
    steps: "{{ pyxis_plan.prove }}"
  any_errors_fatal: true

- name: See that a reconfigure would end no job
  gpuready.cluster.keep_jobs:
    config: on_disk
  register: pyxis_queue
  when: "'slurm_control' in group_names and not ansible_check_mode"
  any_errors_fatal: true

- name: Tell Slurm
  gpuready.cluster.steps:
    steps: "{{ pyxis_plan.steps }}"
  register: pyxis_told

- name: See that every job is still there  # noqa: no-handler (it belongs directly after the reconfigure)
  gpuready.cluster.compare_queue:
    census: "{{ pyxis_queue.census | default({}) }}"
  when: "'slurm_control' in group_names and pyxis_told is changed"
