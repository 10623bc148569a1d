---
- name: Stop the timer
  ansible.builtin.systemd_service:
    name: gpuready-backup.timer
    state: stopped
    enabled: false

- name: Remove the backup program, its settings and its timer
  gpuready.cluster.files:
    files:
      - {path: /etc/gpuready/backup.json, state: absent, backup: false}
      - {path: /etc/systemd/system/gpuready-backup.timer, state: absent}
      - {path: /etc/systemd/system/gpuready-backup.service, state: absent}
      - {path: /usr/local/lib/gpuready/backup.pyz, state: absent, backup: false, diff: false}
      - {path: /var/lib/gpuready/backup-status.json, state: absent, backup: false, diff: false}
