"""Hand a role's files to the module of the same name, adding secrets and our programs on the way.

A secret goes to the module without ever being in a task's arguments or result. An entry's `passwords` maps a
placeholder in its content to the variable whose password takes its place.
"""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from gpuready.actions.base import Action, Result
from gpuready.common import bundle
from gpuready.common.errors import InputError
from gpuready.inventory.state import State
from gpuready.node import site_files
from gpuready.plan.model import one_file, templates
from gpuready.plan.slurm import munge

DOCUMENTATION = """
name: files
short_description: Write files, folders and links in one module run
description:
  - Renders templates from the role's templates directory, and hands the entries to the module of the same name.
  - No module runs if the probe has seen the files as they should be, and the run has not changed the host since.
  - Every file is validated before the first is replaced. The result's pending has the names that changes notify.
options:
  files:
    description: Entries with the module's keys, and template, values, only_if, secret, passwords, zipapp or one_file.
    type: list
    required: false
  more_files:
    description: Further entries, from a plan.
    type: list
    required: false
  values:
    description: Variables for every template of the task.
    type: dict
    required: false
  pending_dir:
    description: Where the host keeps what is pending, until the role removes it.
    type: path
    required: false
  keep_old:
    description: Keep what the files were, so that they can be put back.
    type: bool
    required: false
"""


class ActionModule(Action):
    def act(self, **arguments: Any) -> Result:
        role = Path(self.task_vars.get("role_path", "")).name
        entries = templates.file_entries(role, arguments)
        if not entries:
            return {"pending": []}
        for entry in entries:
            if entry.pop("zipapp", False):
                entry["content_base64"] = base64.b64encode(bundle.zipapp()).decode()
            if entry.pop("one_file", False):
                entry["content_base64"] = base64.b64encode(one_file.build()).decode()
            if passwords := entry.pop("passwords", None):
                entry.update(self._filled(entry.pop("content"), passwords))
            if not (entry.get("content") or "").isascii():  # Ansible refuses text that is not UTF-8
                entry["content_base64"] = base64.b64encode(site_files.encode(entry.pop("content"))).decode()
            if entry.pop("secret", False):
                cluster = self.cluster()
                if key := munge.given(self.host().settings) or State(Path(cluster.state_dir)).munge_key():
                    entry["secret_base64"] = base64.b64encode(key).decode()
                elif self.checking:
                    entry["secret_digest"] = cluster.key_digest or "to be generated"
                else:
                    raise InputError(f"No munge key is stored in {cluster.state_dir}.")
        options = {key: arguments[key] for key in ("pending_dir", "keep_old") if key in arguments}
        return self.write_files(entries, **options)

    def _filled(self, content: str, passwords: dict[str, str]) -> dict[str, str]:
        for placeholder, variable in passwords.items():
            if (password := self.password(variable)) is None:
                return {"secret_digest": "to be generated"}
            content = content.replace(placeholder, password)
        return {"secret_base64": base64.b64encode(content.encode()).decode()}
