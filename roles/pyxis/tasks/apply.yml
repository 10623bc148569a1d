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
  when: "'slurm_control' in group_names and not ansible_check_mode"
  any_errors_fatal: true

- name: Tell Slurm
  gpuready.cluster.steps:
    steps: "{{ pyxis_plan.steps }}"
