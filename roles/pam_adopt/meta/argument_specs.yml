---
argument_specs:
  main:
    short_description: Let users ssh to a compute node only into a job of their own
    options:
      pam_adopt_enabled:
        type: bool
        description: >-
          Use pam_slurm_adopt on this compute node, unless it is a login node or the controller too. By default it is
          used where that is safe. With true, the run fails where it cannot be.
      pam_adopt_admin_users:
        type: list
        elements: str
        default: []
        description: Who may log in with no job, besides root, sudo's admins and whoever has run the roles.
      pam_adopt_admin_groups:
        type: list
        elements: str
        default: [sudo, wheel, admin]
        description: The same, by group.
      pam_adopt_package:
        type: str
        description: The module's package, where it is neither the distribution's nor, with slurm_repository, SchedMD's.
