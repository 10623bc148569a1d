---
- name: Check the inventory
  ansible.builtin.import_playbook: check_inventory.yml

- name: Prepare the cluster
  hosts: ~slurm_(control|compute|login)$  # a plain list would warn when there is no login group
  gather_facts: false
  become: true
  vars:
    preflight_inventory_is_checked: true
  # The settings are checked by now. Under `roles:`, Ansible would check them again, in a task for each role and host.
  tasks:
    - name: Prepare time, names, accounts and limits
      ansible.builtin.import_role: {name: gpuready.cluster.base, rolespec_validate: false}
      tags: [base]

    - name: Export and mount shared folders
      ansible.builtin.import_role: {name: gpuready.cluster.shared_storage, rolespec_validate: false}
      tags: [shared_storage]

    - name: Make the users' accounts, and join the directory  # before Slurm, which looks their UIDs up only hourly
      ansible.builtin.import_role: {name: gpuready.cluster.users, tasks_from: accounts, rolespec_validate: false}
      tags: [users]

    - name: Set up NVIDIA GPUs
      ansible.builtin.import_role: {name: gpuready.cluster.nvidia, rolespec_validate: false}
      tags: [nvidia]

    - name: Set up AMD GPUs
      ansible.builtin.import_role: {name: gpuready.cluster.rocm, rolespec_validate: false}
      tags: [rocm]

    - name: Set up RDMA
      ansible.builtin.import_role: {name: gpuready.cluster.rdma, rolespec_validate: false}
      tags: [rdma]

    - name: Set up munge and Slurm
      ansible.builtin.import_role: {name: gpuready.cluster.slurm, rolespec_validate: false}
      tags: [slurm]

    - name: Set up the health check
      ansible.builtin.import_role: {name: gpuready.cluster.health, rolespec_validate: false}
      tags: [health]

    - name: Limit ssh to users with a job
      ansible.builtin.import_role: {name: gpuready.cluster.pam_adopt, rolespec_validate: false}
      tags: [pam_adopt]

    - name: Set up Apptainer
      ansible.builtin.import_role: {name: gpuready.cluster.apptainer, rolespec_validate: false}
      tags: [apptainer]

    - name: Set up Enroot
      ansible.builtin.import_role: {name: gpuready.cluster.enroot, rolespec_validate: false}
      tags: [enroot]

    - name: Set up Pyxis
      ansible.builtin.import_role: {name: gpuready.cluster.pyxis, rolespec_validate: false}
      tags: [pyxis]

    - name: Make the container images
      ansible.builtin.import_role: {name: gpuready.cluster.images, rolespec_validate: false}
      tags: [images]

    - name: Write the jobs' profiles
      ansible.builtin.import_role: {name: gpuready.cluster.profiles, rolespec_validate: false}
      tags: [profiles]

    - name: Give the users scratch and a Slurm account
      ansible.builtin.import_role: {name: gpuready.cluster.users, tasks_from: for_jobs, rolespec_validate: false}
      tags: [users]

    - name: Install the environments
      ansible.builtin.import_role: {name: gpuready.cluster.environments, rolespec_validate: false}
      tags: [environments]

    - name: Set up monitoring
      ansible.builtin.import_role: {name: gpuready.cluster.monitoring, rolespec_validate: false}
      tags: [monitoring]

    - name: Set up elastic nodes  # late: on a new instance it starts slurmd
      ansible.builtin.import_role: {name: gpuready.cluster.power_save, rolespec_validate: false}
      tags: [power_save, users]

    - name: End the exports of nodes that Slurm has dropped
      ansible.builtin.import_role:
        name: gpuready.cluster.shared_storage
        tasks_from: withdraw
      tags: [shared_storage]

    - name: Back up the controller on a timer
      ansible.builtin.import_role: {name: gpuready.cluster.backup, rolespec_validate: false}
      tags: [backup]

    - name: Give the users their ssh keys
      ansible.builtin.import_role: {name: gpuready.cluster.users, tasks_from: keys, rolespec_validate: false}
      tags: [users]

- name: Set up a monitoring host that is outside Slurm
  ansible.builtin.import_playbook: monitoring_host.yml

- name: Sum up
  hosts: ~slurm_(control|compute|login)$
  gather_facts: false
  become: false
  tags: [always]
  tasks:
    - name: Show the nodes, what changed, and what is left to do
      gpuready.cluster.summary:
      run_once: true
