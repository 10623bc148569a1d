"""Have a host take steps, and send it the control machine's files that they need."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

from gpuready.actions import known_files
from gpuready.actions.base import Action
from gpuready.common import remote, serde
from gpuready.common.errors import HostError
from gpuready.node import steps as node_steps
from gpuready.node.steps import Progress, Step, StepWithLogins
from gpuready.node.work import Login


class StepsAction(Action):
    def take_steps(self, steps: Sequence[Step]) -> list[str]:
        """Return the changes. With no steps, no module runs."""
        if not steps:
            return []
        variables = {step.logins_variable for step in steps if isinstance(step, StepWithLogins)}
        logins = {variable: self.logins(variable) for variable in variables}
        uploads: dict[str, str] = {}
        changes: list[str] = []
        with contextlib.ExitStack() as stack:
            while True:
                call = remote.call(node_steps.take, serde.dump(list(steps)), self.checking, uploads, logins)
                progress = self._take(call)
                changes += progress.changes
                if not progress.upload_needed:
                    return list(dict.fromkeys(changes))
                uploads[progress.upload_needed] = stack.enter_context(self.uploaded(progress.upload_needed))

    def _take(self, call: remote.RemoteCall[Progress]) -> Progress:
        """What is known of the host's files still holds after steps that had nothing to change."""
        progress = None
        try:
            progress = self.ask_host(call, "The installer", node_steps.SECONDS)
        finally:
            if progress != Progress(changes=[]):
                known_files.forget(self.connected_host)
        return progress

    def logins(self, variable: str) -> list[Login]:
        return [Login(**entry) for entry in self.host().settings[variable]]

    @contextlib.contextmanager
    def uploaded(self, sha256: str) -> Iterator[str]:
        local = next(upload.path for upload in self.cluster().uploads.values() if upload.sha256 == sha256)
        with self.folder_on_host() as folder:
            self.send_file(local, f"{folder}/file")
            yield f"{folder}/file"

    @contextlib.contextmanager
    def folder_on_host(self) -> Iterator[str]:
        """Yield a private folder of the user who connects. Ansible's own may be in a home that root cannot read."""
        made = self.shell("mktemp -d /var/tmp/gpuready-upload.XXXXXX", become=False)
        if not (folder := re.search(r"/var/tmp/gpuready-upload\.\w{6}", made.stdout)):
            raise HostError(f"Cannot make a folder in /var/tmp: {made.stderr}")
        try:
            yield folder[0]
        finally:
            self.shell(f"rm -rf {folder[0]}", become=False)
