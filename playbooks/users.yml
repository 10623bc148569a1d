---
- name: Check the inventory
  ansible.builtin.import_playbook: check_inventory.yml

- name: Add and lock users
  hosts: ~slurm_(control|compute|login)$  # a plain list would warn when there is no login group
  gather_facts: false
  become: true
  tasks:
    - name: Make the accounts, and join the directory
      ansible.builtin.import_role: {name: gpuready.cluster.users, tasks_from: accounts}

    - name: Give the users scratch and a Slurm account
      ansible.builtin.import_role: {name: gpuready.cluster.users, tasks_from: for_jobs, rolespec_validate: false}

    - name: Take them to the elastic nodes
      ansible.builtin.import_role: {name: gpuready.cluster.power_save}

    - name: Give the users their ssh keys
      ansible.builtin.import_role: {name: gpuready.cluster.users, tasks_from: keys, rolespec_validate: false}
