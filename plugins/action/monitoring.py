"""Plan, configure and reload the monitoring services."""

from typing import ClassVar

from gpuready.actions.dispatch import Step, StepPlugin
from gpuready.actions.monitoring.admission import PlanAdmission
from gpuready.actions.monitoring.files import WriteMonitoringFiles
from gpuready.actions.monitoring.plan import PlanMonitoring
from gpuready.actions.monitoring.reload import ReloadAndWait

DOCUMENTATION = """
name: monitoring
short_description: Plan, configure and reload the monitoring services
description:
  - The host may be in no Slurm group.
options:
  step:
    description:
      - C(plan) - Decide what the monitoring role does on this host. Changes nothing. The host may be in no Slurm
        group and have had no preflight. Refuses a port that another program holds, and leaves out a repository that
        the site has added already.
      - C(plan_admission) - Decide whether this host's firewall is to change for a monitoring host that is outside
        Slurm. Changes nothing.
      - C(write_files) - Write the monitoring role's files, and fill in its secrets. Takes the same entries as the
        files action. The passwords, the web config and Alertmanager's config are known by their paths and get their
        content here, so that no secret is in a task's arguments.
      - C(reload_and_wait) - Reload the monitoring services, and see that they listen. Where the targets have changed,
        it also warns of each that a firewall hides.
    type: str
    required: true
    choices: [plan, plan_admission, write_files, reload_and_wait]
  files:
    description:
      - For C(write_files), which requires it. The files that the role's YAML names.
    type: list
    required: false
  more_files:
    description:
      - For C(write_files). The files that depend on the inventory.
    type: list
    required: false
  pending_dir:
    description:
      - For C(write_files), which requires it. Where to note what must follow a change.
    type: path
    required: false
  pending:
    description:
      - For C(reload_and_wait), which requires it. What must follow the changes of files.
    type: list
    required: false
  listeners:
    description:
      - For C(reload_and_wait), which requires it. The host and port of each unit.
    type: dict
    required: false
  scraped:
    description:
      - For C(reload_and_wait), which requires it. The address and port of each target.
    type: list
    required: false
"""


class ActionModule(StepPlugin):
    steps: ClassVar = {
        "plan": Step(PlanMonitoring),
        "plan_admission": Step(PlanAdmission),
        "write_files": Step(WriteMonitoringFiles),
        "reload_and_wait": Step(ReloadAndWait),
    }
