"""Fetch a backup of the controller, or put one back."""

from typing import ClassVar

from gpuready.actions.backup.fetch import FetchBackup
from gpuready.actions.backup.restore import Restore
from gpuready.actions.dispatch import Step, StepPlugin

DOCUMENTATION = """
name: backup
short_description: Fetch a backup of the controller, or put one back
description:
  - In check mode, a backup is judged, and none is taken or put back.
options:
  step:
    description:
      - C(fetch) - Take a backup on the controller, copy it into backup_dir, and read the copy through.
      - C(find_work) - Return the C(jobs) that have a process on this node. Register it as C(restore_work).
      - C(judge) - Choose the backup, and fail unless it is whole, this cluster's, and safe for the running jobs.
        Returns its C(path), its jobs' C(work_dirs) on the controller, and a C(refusal) that holds if the controller
        turns out to have no queue. Use it with C(run_once).
      - C(put_back_files) - Unpack the backup on the controller, and put back the keys and the config.
      - C(doubt_drain) - Have this node's health check drain it again, if the backup is from before its drain.
      - C(put_back_state) - Put the queue into StateSaveLocation, unless one is there, and skip the job ids that may
        have been used since.
      - C(load_database) - Load the accounting database into the controller's MariaDB, unless it is there.
      - C(finish) - Delete the unpacked backup, which until then keeps other playbooks off the controller.
    type: str
    required: true
    choices: [fetch, find_work, judge, put_back_files, doubt_drain, put_back_state, load_database, finish]
  path:
    description:
      - For C(put_back_files), which requires it. The backup, on the control machine.
    type: path
    required: false
  work_dirs:
    description:
      - For C(put_back_files), which requires it. What C(judge) returned. It fails if a tree has none of them.
    type: dict
    required: false
  refusal:
    description:
      - For C(put_back_state), which requires it. What C(judge) returned.
    type: str
    required: false
"""


class ActionModule(StepPlugin):
    steps: ClassVar = {
        "fetch": Step(FetchBackup),
        "find_work": Step(Restore, "find_work"),
        "judge": Step(Restore, "judge"),
        "put_back_files": Step(Restore, "put_back_files"),
        "doubt_drain": Step(Restore, "doubt_drain"),
        "put_back_state": Step(Restore, "put_back_state"),
        "load_database": Step(Restore, "load_database"),
        "finish": Step(Restore, "finish"),
    }
