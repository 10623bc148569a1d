---
- name: Check the inventory
  ansible.builtin.import_playbook: check_inventory.yml

- name: Bring the new hosts into the cluster
  hosts: ~slurm_(control|compute|login)$  # a plain list would warn when there is no login group
  gather_facts: false
  become: true
  pre_tasks:
    - name: Look for reasons to stop
      ansible.builtin.import_role:
        name: gpuready.cluster.preflight

    - name: Find the new hosts, and mark them as joining
      ansible.builtin.import_role:
        name: gpuready.cluster.membership
        tasks_from: begin_adding
  tasks:
    - name: Prepare time, names, accounts and limits
      ansible.builtin.import_role: {name: gpuready.cluster.base}

    - name: Export and mount shared folders
      ansible.builtin.import_role: {name: gpuready.cluster.shared_storage}

    - name: Make the users' accounts, and join the directory
      ansible.builtin.import_role: {name: gpuready.cluster.users, tasks_from: accounts}

    - name: Set up the new hosts' drivers
      when: "'gpuready_joining' in group_names"
      block:
        - name: Set up NVIDIA GPUs
          ansible.builtin.import_role: {name: gpuready.cluster.nvidia}

        - name: Set up AMD GPUs
          ansible.builtin.import_role: {name: gpuready.cluster.rocm}

        - name: Set up RDMA
          ansible.builtin.import_role: {name: gpuready.cluster.rdma}

    - name: Set up munge and Slurm
      ansible.builtin.import_role: {name: gpuready.cluster.slurm}

    - name: Give the users scratch and a Slurm account
      ansible.builtin.import_role: {name: gpuready.cluster.users, tasks_from: for_jobs, rolespec_validate: false}

    - name: Set up monitoring
      ansible.builtin.import_role: {name: gpuready.cluster.monitoring}

    - name: Set up elastic nodes
      ansible.builtin.import_role: {name: gpuready.cluster.power_save}

- name: Give them their software, and check them
  hosts: ~gpuready_joining$
  gather_facts: false
  become: true
  roles:
    - gpuready.cluster.health
    - gpuready.cluster.apptainer
    - gpuready.cluster.enroot
    - gpuready.cluster.pyxis
    - gpuready.cluster.images
    - gpuready.cluster.profiles
    - gpuready.cluster.environments
    - gpuready.cluster.pam_adopt
  tasks:
    - name: Check them, and let jobs in
      ansible.builtin.import_role:
        name: gpuready.cluster.membership
        tasks_from: finish_adding

    - name: Give the users their ssh keys
      ansible.builtin.import_role: {name: gpuready.cluster.users, tasks_from: keys, rolespec_validate: false}

- name: Set up a monitoring host that is outside Slurm
  ansible.builtin.import_playbook: monitoring_host.yml
