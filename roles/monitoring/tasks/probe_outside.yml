---
# For a monitoring host that is in no Slurm group.
- name: Check the inventory
  ansible.builtin.import_role:
    name: gpuready.cluster.preflight
    tasks_from: inventory

- name: Probe
  gpuready.cluster.probe:
