---
# Playbooks run this last. Any user can make it fail, by a full quota for one, and that must hold up no other work.
- name: Put the ssh keys in each user's ~/.ssh/authorized_keys
  gpuready.cluster.steps:
    steps:
      - step: AuthorizeKeys  # and in /etc/ssh/gpuready-keys/USER, if sshd reads none from homes
        users: "{{ users_plan.users }}"
  when: users_plan.users != []
