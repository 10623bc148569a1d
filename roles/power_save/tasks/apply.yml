---
- name: Delete any instance that is left
  gpuready.cluster.run:
    argv: [/usr/local/sbin/gpuready-power, retire]
  when: power_save_plan.last_sweep

- name: Stop the timers
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: stopped
    enabled: false
  loop: "{{ power_save_plan.stop }}"

- name: Install packages
  gpuready.cluster.packages:
    names: "{{ power_save_plan.packages }}"

- name: Install the Ansible that prepares instances
  gpuready.cluster.steps:
    steps: "{{ power_save_plan.steps }}"

- name: Write files
  gpuready.cluster.files:
    files: "{{ power_save_plan.files }}"
  register: power_save_files

- name: Have the NFS server forget the instances
  gpuready.cluster.run:
    argv: [timeout, "60", exportfs, -ra]
  when: "'exports' in power_save_files.pending"

- name: Write the kit and the credentials
  gpuready.cluster.power_kit:
  when: power_save_plan.control

- name: Run the timers
  gpuready.cluster.service:
    name: "{{ item }}"
    restart: "{{ item in power_save_files.pending }}"
  loop: "{{ power_save_plan.timers }}"

- name: See that the provider answers, and bring the nodes that are awake up to date
  gpuready.cluster.power_nodes:
  when: power_save_plan.control

- name: Check the new instance, and start slurmd
  gpuready.cluster.power_admit:
  when: power_save_plan.admit
