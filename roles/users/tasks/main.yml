---
- name: Make the accounts, and join the directory
  ansible.builtin.import_tasks: accounts.yml

- name: Give the users scratch and a Slurm account
  ansible.builtin.import_tasks: for_jobs.yml

- name: Give them their ssh keys
  ansible.builtin.import_tasks: keys.yml
