---
- name: Decide whether the firewall changes for a monitoring host outside Slurm
  gpuready.cluster.monitoring:
    step: plan_admission
  register: monitoring_admission

- name: Change the firewall
  when: monitoring_admission.applies  # base_manage_firewall
  block:
    - name: Let the monitoring host through firewalld or ufw, beside the cluster's hosts
      gpuready.cluster.steps:
        steps:
          - step: AdmitThroughFirewall
            tool: "{{ monitoring_admission.firewall.tool }}"
            addresses: "{{ monitoring_admission.firewall.addresses }}"
            leaving: "{{ monitoring_admission.firewall.leaving }}"

    - name: Note its address, so that the base role keeps it admitted
      gpuready.cluster.files:
        files:
          - path: /var/lib/gpuready/firewall-scraper
            content: "{{ monitoring_admission.scraper }}"
            backup: false
