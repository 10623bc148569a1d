---
- name: Put the backup's queue into StateSaveLocation, now that shared storage is mounted
  gpuready.cluster.backup:
    step: put_back_state
    refusal: "{{ restore_judged.refusal }}"
  when: "'gpuready_restoring' in group_names"
  any_errors_fatal: true

- name: Make the plan final
  ansible.builtin.import_role:
    name: gpuready.cluster.preflight
    tasks_from: final

- name: Record the hardware
  gpuready.cluster.store:
    step: hardware_records
  run_once: true

- name: Store the munge key
  gpuready.cluster.store:
    step: munge_key
  no_log: true
  any_errors_fatal: true

- name: Choose the packages of munge and Slurm
  gpuready.cluster.plan:
    role: slurm_install
  register: slurm_install

- name: Install munge and Slurm
  ansible.builtin.include_tasks: install.yml
  when: slurm_install.needed

- name: Decide this host's config, units and scripts
  gpuready.cluster.plan:
    role: slurm
  register: slurm_plan

- name: Look for the programs that slurm_conf names, on shared storage too
  gpuready.cluster.preflight:
    step: check_programs
  when: preflight_result.names_programs
  any_errors_fatal: true

- name: Install the gpuready command
  ansible.builtin.include_tasks: command.yml
  when: slurm_plan.command.installs or slurm_plan.command.links

- name: See that this run still has the cluster's lock
  ansible.builtin.import_role:
    name: gpuready.cluster.preflight
    tasks_from: lock

- name: See again that no job would be ended
  gpuready.cluster.job_guard:
    step: check_config
    config: planned
  register: slurm_queue
  when: slurm_plan.control
  any_errors_fatal: true

# One task, so that no file is replaced unless all are valid. If one host refuses them, no daemon is restarted anywhere.
# What slurm.conf names comes before it. `notify` says what a change of the file restarts.
- name: Write the munge key, Slurm's config, the scripts that it names, and the daemons' units
  gpuready.cluster.files:
    files:
      - {path: /etc/munge/munge.key, secret: true, owner: munge, mode: "0400", notify: [munge]}

      - path: /etc/gpuready/job/task-prolog
        template: task-prolog.j2
        mode: "0755"
        only_if: "{{ slurm_plan.runs_software }}"
      - path: /etc/gpuready/job/private-folder
        template: private-folder.j2
        mode: "0755"
        only_if: "{{ slurm_plan.runs_software }}"
      - {path: /etc/profile.d/zz-gpuready.sh, template: login-shell.sh.j2, only_if: "{{ slurm_plan.runs_software }}"}
      - path: /etc/gpuready/job/epilog
        template: epilog.j2
        values:
          gpus: "{{ slurm_plan.watched_gpus }}"
          cleans_shared_memory: "{{ slurm_plan.cleans_shared_memory }}"
          only_jobs: "{{ slurm_plan.only_jobs }}"
        mode: "0755"
        only_if: "{{ slurm_plan.compute }}"
      # The files of slurm_hooks, in /etc/gpuready/job/hooks/, and the scripts that run them beside ours.
      - "{{ slurm_plan.hooks.files }}"
      - path: /etc/gpuready/job/hooks/prolog
        template: run-prolog.j2
        values: {site: "{{ slurm_plan.hooks.prolog }}", checks_node: "{{ slurm_plan.hooks.checks_node }}"}
        mode: "0755"
        only_if: "{{ slurm_plan.compute }}"
      - path: /etc/gpuready/job/hooks/epilog
        template: run-epilog.j2
        values: {site: "{{ slurm_plan.hooks.epilog }}"}
        mode: "0755"
        only_if: "{{ slurm_plan.compute }}"
      - path: /etc/gpuready/job/hooks/task_prolog
        template: run-task-hooks.j2
        values: {ours: [/etc/gpuready/job/task-prolog], site: "{{ slurm_plan.hooks.task_prolog }}"}
        mode: "0755"
        only_if: "{{ slurm_plan.compute }}"
      - path: /etc/gpuready/job/hooks/task_epilog
        template: run-task-hooks.j2
        values: {ours: [], site: "{{ slurm_plan.hooks.task_epilog }}"}
        mode: "0755"
        only_if: "{{ slurm_plan.compute }}"
      # Slurm runs the TaskProlog inside a Pyxis container, and fails the task if it is not there. This is written
      # whether or not Enroot is ours, since a site may add its own at any time.
      - path: "{{ slurm_plan.enroot_prefix }}/etc/enroot/mounts.d/50-gpuready-job.fstab"
        template: job-folder.fstab.j2
        only_if: "{{ slurm_plan.compute }}"

      - path: /usr/local/sbin/gpuready-health
        template: health/gpuready-health.j2
        mode: "0755"
        only_if: "{{ slurm_plan.health.writes_program }}"
      - path: /usr/local/sbin/gpuready-health
        state: absent
        backup: false
        diff: false
        only_if: "{{ slurm_plan.health.removes_program }}"
      - path: /etc/gpuready/hardware.json
        content: "{{ slurm_plan.health.hardware_record }}"
        diff: false
        only_if: "{{ slurm_plan.health.hardware_record is not none }}"
      # With elastic nodes, the programs that resume and suspend them. See the power_save role.
      - "{{ slurm_plan.power_save_files }}"
      - path: /etc/slurm/job_submit.lua
        template: job_submit.lua.j2
        values: {account: "{{ slurm_plan.slurmctld.default_account }}"}
        validate: "{{ slurm_plan.slurmctld.lua_check }}"
        only_if: "{{ slurm_plan.slurmctld.default_account is not none }}"
      - path: /etc/slurm/job_submit.lua
        content: "{{ slurm_plan.slurmctld.submit_script }}"
        notify: [slurmctld]
        only_if: "{{ slurm_plan.slurmctld.submit_script != '' }}"

      # slurm.conf, gres.conf, cgroup.conf and topology.conf in /etc/slurm/. A configless node has none.
      - "{{ slurm_plan.config_files }}"
      - path: /etc/needrestart/conf.d/gpuready-slurm.conf
        template: needrestart.conf.j2
        only_if: "{{ slurm_plan.has_needrestart }}"

      - path: "{{ slurm_plan.slurmctld.state_dir }}"  # StateSaveLocation
        state: directory
        owner: "{{ slurm_plan.slurmctld.user }}"
        only_if: "{{ slurm_plan.slurmctld.state_dir is not none and slurm_plan.control }}"
      - path: /etc/systemd/system/slurmctld.service.d/gpuready.conf
        template: slurmctld.service.conf.j2
        values: {needed_mount: "{{ slurm_plan.slurmctld.needed_mount }}", standby: "{{ slurm_plan.standby }}"}
        notify: [slurmctld]
        only_if: "{{ slurm_plan.control or slurm_plan.standby }}"
      - path: /var/lib/gpuready/hardware.json
        content: "{{ slurm_plan.slurmctld.hardware_records }}"
        backup: false
        diff: false
        only_if: "{{ slurm_plan.control }}"

      - path: "{{ slurm_plan.slurmd.spool_dir }}"  # SlurmdSpoolDir, whose parents slurmd does not make
        state: directory
        owner: "{{ slurm_plan.slurmd.user }}"
        only_if: "{{ slurm_plan.slurmd.spool_dir is not none }}"
      - path: /etc/systemd/system/slurmd.service.d/gpuready.conf
        template: slurmd.service.conf.j2
        values: {waits_for_admission: "{{ slurm_plan.slurmd.waits_for_admission }}"}
        notify: [slurmd]
        only_if: "{{ slurm_plan.slurmd.configures }}"
      - path: /etc/gpuready/slurmd.env
        template: slurmd.env.j2
        values: {options: "{{ slurm_plan.slurmd.options }}"}
        notify: [slurmd]
        only_if: "{{ slurm_plan.slurmd.configures }}"

      - path: /var/lib/gpuready/ignored-gpus
        state: directory
        only_if: "{{ slurm_plan.ignored_devices != [] }}"
      - path: /etc/systemd/system/slurmd.service.d/gpuready-ignored-gpus.conf
        template: ignored-gpus.service.conf.j2
        values: {devices: "{{ slurm_plan.ignored_devices }}"}
        notify: [slurmd]
        only_if: "{{ slurm_plan.ignored_devices != [] }}"
      - path: /etc/systemd/system/slurmd.service.d/gpuready-ignored-gpus.conf
        state: absent
        only_if: "{{ slurm_plan.compute and slurm_plan.ignored_devices == [] }}"

      # The settings that a reconfigure does not apply.
      - path: /var/lib/gpuready/slurmctld-settings
        template: daemon-settings.j2
        values: {daemon: slurmctld, lines: "{{ slurm_plan.slurmctld.read_at_start }}"}
        notify: [slurmctld]
        only_if: "{{ slurm_plan.slurmctld.read_at_start is not none }}"
      - path: /var/lib/gpuready/slurmd-settings
        template: daemon-settings.j2
        values: {daemon: slurmd, lines: "{{ slurm_plan.slurmd.read_at_start }}"}
        notify: [slurmd]
        only_if: "{{ slurm_plan.slurmd.read_at_start is not none }}"
    pending_dir: /var/lib/gpuready/pending/slurm
    keep_old: true
  register: slurm_files
  any_errors_fatal: true

- name: Copy the device files of ignored GPUs, for Slurm to deny to jobs
  ansible.builtin.command:
    argv: [cp, --archive, "{{ item.device }}", "{{ item['copy'] }}"]
    creates: "{{ item['copy'] }}"
  loop: "{{ slurm_plan.ignored_devices }}"
  any_errors_fatal: true

- name: Take out a Pyxis that no longer loads
  gpuready.cluster.steps:
    steps: "{{ slurm_plan.steps }}"

- name: Run munge
  gpuready.cluster.service:
    name: munge
    restart: "{{ 'munge' in slurm_files.pending }}"

- name: Drain a node whose GRES change, so that Slurm does not for a reason of its own
  gpuready.cluster.slurm_node:
    step: drain_for_new_gres
  register: slurm_new_gres
  when: slurm_plan.compute and not slurm_plan.held

# Before slurmd, since a configless node fetches its config from the controller.
- name: Run the controller's daemons
  when: slurm_plan.control
  block:
    - name: Run accounting
      ansible.builtin.include_role:
        name: gpuready.cluster.accounting
      when: slurm_plan.accounting

    - name: Run slurmctld
      gpuready.cluster.slurm_daemon:
        step: run
        name: slurmctld
      register: slurm_slurmctld
  rescue:
    - name: Note the refusal
      ansible.builtin.set_fact:
        slurm_refusal: "{{ ansible_failed_result.msg | default('see the error above') }}"

- name: Keep jobs off the nodes that add_node.yml is yet to check
  gpuready.cluster.slurm_node:
    step: drain
    which: joining
  when: slurm_plan.control and 'gpuready_joining' in groups and slurm_refusal is undefined
  any_errors_fatal: true

- name: Run slurmd
  gpuready.cluster.slurm_daemon:
    step: run
    name: slurmd
  register: slurm_slurmd
  when: slurm_plan.compute and not slurm_plan.held

- name: Ask whether a daemon has refused the config
  gpuready.cluster.slurm_daemon:
    step: gather_refusals
  register: slurm_refusals
  run_once: true

- name: Go back to the old config
  ansible.builtin.include_tasks: put_back.yml
  when: slurm_refusals.text != ''

- name: Run the standby's slurmctld, once it sees the primary's state
  gpuready.cluster.slurm_daemon:
    step: run_standby
  when: slurm_plan.standby

- name: Note that nothing is pending
  ansible.builtin.file:
    path: /var/lib/gpuready/pending/slurm
    state: absent
  changed_when: false
  when: slurm_files.pending != []

- name: Put back a drain's reason that Slurm has written over
  gpuready.cluster.slurm_node:
    step: restore_drain_reason
  delegate_to: "{{ groups.slurm_control.0 }}"
  when: slurm_plan.compute

- name: Remove the local config of a node that has become configless, once no job can need it
  gpuready.cluster.slurm_daemon:
    step: remove_config_copies
    paths: "{{ slurm_plan.config_copies }}"
  when: slurm_plan.config_copies != []

- name: Lift our drain
  gpuready.cluster.slurm_node:
    step: resume
    configured: true

- name: Wait for the nodes, and count the jobs even if one does not come
  block:
    - name: Wait until Slurm is usable
      gpuready.cluster.slurm_daemon:
        step: wait_until_usable
      when: not ansible_check_mode and not slurm_plan.held
  always:
    - name: See that every job is still there
      gpuready.cluster.job_guard:
        step: compare_queue
        census: "{{ slurm_queue.census | default({}) }}"
      when: slurm_plan.control
