---
# Other playbooks end with this, so that a monitoring host that is down holds up no change of the cluster.
- name: Probe a monitoring host that is outside Slurm
  hosts: ["~(monitoring|slurm_control)$", "!~slurm_(control|compute|login)$"]  # one that matches no group would warn
  gather_facts: false
  become: true
  tags: [monitoring]
  tasks:
    - name: Probe it
      ansible.builtin.import_role:
        name: gpuready.cluster.monitoring
        tasks_from: probe_outside
      when: "'monitoring' in group_names and monitoring_enabled | bool"

- name: Let it through the cluster's firewalls
  hosts: ~slurm_(control|compute|login)$
  gather_facts: false
  become: true
  tags: [monitoring]
  tasks:
    - name: Admit it, or no longer
      ansible.builtin.import_role:
        name: gpuready.cluster.monitoring
        tasks_from: admit

- name: Set up a monitoring host that is outside Slurm
  hosts: ["~(monitoring|slurm_control)$", "!~slurm_(control|compute|login)$"]
  gather_facts: false
  become: true
  tags: [monitoring]
  tasks:
    - name: Set it up
      ansible.builtin.import_role: {name: gpuready.cluster.monitoring, rolespec_validate: false}
      when: "'monitoring' in group_names and monitoring_enabled | bool"
