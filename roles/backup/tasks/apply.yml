---
- name: Write the backup program, its settings and its timer
  gpuready.cluster.files:
    files:
      - {path: /usr/local/lib/gpuready/backup.pyz, zipapp: true, backup: false, diff: false}
      - {path: /etc/gpuready/backup.json, content: "{{ backup_plan.config }}", backup: false}
      - path: /etc/systemd/system/gpuready-backup.service
        template: gpuready-backup.service.j2
        values: {folder: "{{ backup_plan.folder }}"}
        notify: [timer]
      - path: /etc/systemd/system/gpuready-backup.timer
        template: gpuready-backup.timer.j2
        values: {hours: "{{ backup_plan.hours }}"}
        notify: [timer]
  register: backup_written

- name: Run the timer
  gpuready.cluster.service:
    name: gpuready-backup.timer
    restart: "{{ 'timer' in backup_written.pending }}"

- name: Take the first backup
  gpuready.cluster.run:
    argv: [/usr/bin/python3, -I, -S, /usr/local/lib/gpuready/backup.pyz, backup]
  when: backup_plan.takes_the_first
