---
- name: Look for reasons to stop
  tags: [always]
  block:
    - name: Check the inventory
      ansible.builtin.import_tasks: inventory.yml
      when: not preflight_inventory_is_checked | default(false)

    - name: Lock the cluster
      ansible.builtin.import_tasks: lock.yml

    - name: Probe
      gpuready.cluster.probe:

    - name: Judge the hosts and plan the cluster
      gpuready.cluster.preflight:
        step: plan_cluster
      register: preflight_result
      run_once: true

    - name: Try the plan against the cluster
      when: preflight_result.plans_slurm and inventory_hostname not in preflight_result.standalone
      block:
        - name: Check Slurm's ports
          gpuready.cluster.preflight:
            step: check_ports
          any_errors_fatal: true

        - name: Look for the programs that slurm_conf names
          gpuready.cluster.preflight:
            step: check_programs
            early: true
          when: preflight_result.names_programs
          any_errors_fatal: true

        - name: See that no job would be ended
          gpuready.cluster.job_guard:
            step: check_config
            config: planned
            early: true
          when: "'slurm_control' in group_names"
          any_errors_fatal: true

    - name: Go on with the hosts that passed
      ansible.builtin.import_tasks: faults.yml
