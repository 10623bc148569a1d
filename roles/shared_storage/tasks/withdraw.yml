---
# site.yml and remove_node.yml come here again once Slurm has dropped the nodes that leave.
- name: End the exports that the inventory has dropped
  when: shared_storage_plan.withdraws | default(false)
  block:
    - name: Find out who still uses them
      gpuready.cluster.plan_withdrawal:
        to_mount: "{{ shared_storage_to_mount | default([]) }}"
        after_slurm: "{{ shared_storage_to_mount is not defined }}"
      register: shared_storage_withdrawal

    - name: End those that nobody uses
      ansible.builtin.import_tasks: export.yml
      vars:
        shared_storage_server_files: "{{ shared_storage_withdrawal.files }}"
