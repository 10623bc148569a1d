---
- name: Take the drain over, as an admin
  ansible.builtin.command: scontrol update nodename=nv1 state=drain reason={{ old_gpu_count_reason | quote }}
  changed_when: true
  when: inventory_hostname == 'nv1' and old_gpu_count_reason is defined

- name: Register with one GPU until Slurm has replaced the drain's reason
  ansible.builtin.shell:
    executable: /bin/bash
    cmd: |
      set -o pipefail
      cp -rL /run/slurm/conf /run/old-conf
      echo 'Name=gpu Type=h100 File=/dev/nvidia0' >/run/old-conf/gres.conf
      systemctl stop slurmd
      export SLURM_CONF=/run/old-conf/slurm.conf
      slurmd -D >/dev/null 2>&1 &
      timeout 30 sh -c 'until sinfo -h -n nv1 -o %E | grep "count reported lower"; do sleep 1; done'
      status=$?
      kill $! && wait
      rm -r /run/old-conf
      systemctl start slurmd
      exit $status
  changed_when: true
  when: inventory_hostname == 'nv1'
