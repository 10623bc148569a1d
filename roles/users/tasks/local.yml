---
- name: Record the UIDs and GIDs
  gpuready.cluster.store:
    step: hardware_records
  run_once: true

- name: Add groups, accounts and homes, and lock the accounts that are absent
  gpuready.cluster.steps:
    steps:
      - step: MakeAccounts  # and notes them in /var/lib/gpuready/users.json
        users: "{{ users_plan.users }}"
        groups: "{{ users_plan.groups }}"
        mounts: "{{ users_plan.mounts }}"
