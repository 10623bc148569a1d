---
argument_specs:
  main:
    short_description: Nodes whose instances exist only while jobs need them
    options:
      power_save_provider:
        type: str
        choices: [crusoe, command]
        description: What creates and deletes the instances of the group slurm_elastic.
      power_save_command:
        type: str
        description: The provider's program on the controller. For Crusoe the default is crusoe, on PATH.
      power_save_credentials:
        type: list
        elements: dict
        no_log: true
        default: []
        description: Environment variables for that program alone.
        options:
          name:
            type: str
            required: true
            description: The variable's name.
          value:
            type: str
            required: true
            no_log: true
            description: Its value. Use ansible-vault.
      power_save_instance:
        type: dict
        default: {}
        description: What the provider is asked for, such as type, location, image and ib_partition_id.
      power_save_hardware:
        type: dict
        description: What an instance has, beside the GPUs of gpuready_expect.
        options:
          cpus:
            type: int
            required: true
            description: Logical CPUs.
          memory_mib:
            type: int
            required: true
            description: Memory, as `free -m` shows it.
          sockets:
            type: int
            default: 1
            description: CPU sockets.
          threads_per_core:
            type: int
            default: 1
            description: Logical CPUs in a core.
          gpu_vendor:
            type: str
            choices: [nvidia, amd]
            description: By default AMD for a model such as mi300x, and else NVIDIA.
      power_save_user:
        type: str
        default: ubuntu
        description: Who gets the cluster's ssh key on a new instance. Needs sudo with no password.
      power_save_network:
        type: str
        description: The instances' subnet, to which the cluster's hosts serve the time and open firewalld or ufw.
      power_save_max_instances:
        type: int
        description: The most that exist at once. By default, one for each elastic node.
      power_save_idle_seconds:
        type: int
        default: 600
        description: An instance that has had no job for this long is deleted.
      power_save_boot_seconds:
        type: int
        default: 1800
        description: How long an instance may take to be created, prepared and checked.
      power_save_retry_seconds:
        type: int
        default: 60
        description: How long a node that failed to start is out of service. It doubles each time, up to an hour.
      power_save_wake:
        type: bool
        default: false
        description: Have this run wake every elastic node, and fail unless all join.
