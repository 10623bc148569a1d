---
- name: Install the module
  gpuready.cluster.packages:
    names: "{{ pam_adopt_plan.packages }}"
  register: pam_adopt_installed
  failed_when: pam_adopt_plan.insists and pam_adopt_installed is failed

- name: Write who may log in
  gpuready.cluster.files:
    files: "{{ [pam_adopt_program] + pam_adopt_plan.files }}"
  vars:
    pam_adopt_program:
      path: /usr/local/libexec/gpuready-ssh-exempt
      content: "{{ lookup('ansible.builtin.file', 'gpuready-ssh-exempt', rstrip=false) }}"
      mode: "0755"
  when: pam_adopt_plan.files != []

- name: See that admins get in and others do not
  gpuready.cluster.pam_adopt_try:
    steps: "{{ pam_adopt_plan.steps }}"
    insists: "{{ pam_adopt_plan.insists }}"
  register: pam_adopt_trial

- name: Change sshd's PAM stack
  gpuready.cluster.files:
    files: "{{ pam_adopt_plan.switch }}"
  when: pam_adopt_trial.safe
