---
- name: Lock the cluster against other runs
  gpuready.cluster.lock_cluster:
  delegate_to: "{{ groups.slurm_control.0 }}"
  run_once: true
  any_errors_fatal: true
