---
- name: Decide whether this host backs itself up
  gpuready.cluster.plan:
    role: backup
  register: backup_plan

- name: Back up the controller on a timer, or take no more backups and keep those that are there
  ansible.builtin.include_tasks: "{{ 'remove.yml' if backup_plan.removes else 'apply.yml' }}"
  when: backup_plan.installs or backup_plan.removes
