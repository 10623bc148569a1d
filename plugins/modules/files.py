"""Bring all of a role's files into line in one module run."""

from __future__ import annotations

DOCUMENTATION = """
module: files
short_description: Compare and write several files at once
description:
  - Internal to gpuready.cluster. Every file is validated before the first is replaced.
  - A file that gpuready did not write is first copied to NAME.before-gpuready.
  - What must follow a change, such as a restart, is noted on the host before the change and returned as
    C(pending) until the role removes the notes. So a run that is interrupted does not lose it.
author: gpuready
options:
  files:
    description: The files, folders and links. See the argument spec below for their keys.
    type: list
    elements: dict
    required: true
  pending_dir:
    description: The folder for the notes.
    type: path
  keep_old:
    description: Keep what the files were in C(undo) among the notes, so that they can be put back.
    type: bool
    default: false
  index:
    description: A file in which to list the paths, so that the next run's probe looks at them.
    type: path
"""

import base64
import contextlib
import errno
import hashlib
import json
import os
import pwd
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

MANAGED = b"Managed by gpuready"
ENTRY = {
    "path": {"type": "path", "required": True},
    "state": {"choices": ["file", "absent", "directory", "link"], "default": "file"},
    "content": {},
    "content_base64": {"no_log": True},  # not a secret, but too long for the host's journal
    "secret_base64": {"no_log": True},
    "secret_digest": {"no_log": False},  # stands for the content in check mode, when there is none yet
    "target": {"type": "path"},
    "owner": {"default": "root"},
    "mode": {"default": "0644"},
    "validate": {"type": "list", "elements": "str"},  # %s is the new file
    "notify": {"type": "list", "elements": "str", "default": []},
    "backup": {"type": "bool", "default": True},
    "diff": {"type": "bool", "default": True},
}


class Item:
    def __init__(self, module: AnsibleModule, entry: dict[str, Any]) -> None:
        self.module, self.entry = module, entry
        self.path, self.state = Path(entry["path"]), entry["state"]
        if self.state == "file":
            self.path = self.path.resolve()  # a site may keep the real file elsewhere
        self.secret = bool(entry["secret_base64"] or entry["secret_digest"])
        encoded = entry["secret_base64"] or entry["content_base64"]
        self.new = base64.b64decode(encoded or "") or (entry["content"] or "").encode()
        self.old = self.path.read_bytes() if self.state != "link" and self.path.is_file() else None
        self.staged: str | None = None

    def content_differs(self) -> bool:
        if self.entry["secret_digest"]:
            return bool(hashlib.sha256(self.old or b"").hexdigest() != self.entry["secret_digest"])
        return self.old != self.new

    def differs(self) -> bool:
        if self.state == "absent":
            return os.path.lexists(self.path)
        if self.state == "link":
            return not self.path.is_symlink() or os.readlink(self.path) != self.entry["target"]
        if not self.path.exists():
            return True
        status = self.path.stat()
        if status.st_uid != self._owner()[0]:
            return True
        return self.state == "file" and (self.content_differs() or status.st_mode & 0o7777 != self._mode())

    def notifies(self) -> list[str]:
        """A new owner or mode is no reason to restart anything."""
        names: list[str] = self.entry["notify"]
        return names if self.state != "file" or self.content_differs() else []

    def diff(self) -> dict[str, str]:
        if self.state in ("file", "absent") and self.entry["diff"] and not self.secret and self.old != self.new:
            before, after = ((data or b"").decode(errors="replace") for data in (self.old, self.new))
            return {"before": before, "after": after, "before_header": str(self.path), "after_header": str(self.path)}
        return {"prepared": f"{self.path}: {self.entry['target'] or self.state}, owner {self.entry['owner']}"}

    def stage(self) -> None:
        if self.state != "file":
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, self.staged = tempfile.mkstemp(dir=self.path.parent, prefix=".gpuready")
        with open(descriptor, "wb") as file:
            file.write(self.new)
            file.flush()
            os.fsync(descriptor)
        if self.entry["validate"]:
            argv = [word.replace("%s", self.staged) for word in self.entry["validate"]]
            status, out, err = self.module.run_command(argv, expand_user_and_vars=False)
            if status:
                said = (err or out).replace(self.staged, str(self.path)).strip()
                raise ValueError(f"The new {self.path} is not valid, so no file was changed:\n{said}")

    def keep_old(self, folder: Path) -> None:
        """A copy that an interrupted run has made is the one to keep: the daemons never took what came after it."""
        copy = folder / hashlib.sha256(bytes(self.path)).hexdigest()
        note = copy.with_suffix(".json")
        if self.state == "link" or (self.state == "directory" and not self.path.exists()) or note.exists():
            return
        folder.mkdir(mode=0o700, exist_ok=True)
        was: dict[str, Any] = {"path": str(self.path), "existed": self.old is not None}
        if self.path.exists():
            status = self.path.stat()
            was.update(uid=status.st_uid, gid=status.st_gid, mode=status.st_mode & 0o7777, folder=self.path.is_dir())
        if self.old is not None:
            copy.touch(0o600)
            copy.write_bytes(self.old)
        copy.with_suffix(".new").write_text(json.dumps(was))
        os.replace(copy.with_suffix(".new"), note)

    def apply(self) -> None:
        if self.old is not None and self.old != self.new and self.entry["backup"] and MANAGED not in self.old:
            self._back_up()
        if self.state == "absent":
            self.path.unlink()
        elif self.state == "directory":
            self.path.mkdir(parents=True, exist_ok=True)
            os.chown(self.path, *self._owner())
        elif self.state == "link":
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.staged = f"{self.path}.{os.getpid()}"
            os.symlink(self.entry["target"], self.staged)
            os.replace(self.staged, self.path)
        else:
            self._replace()

    def _replace(self) -> None:
        assert self.staged
        os.chown(self.staged, *self._owner())
        os.chmod(self.staged, self._mode())
        try:
            os.replace(self.staged, self.path)
        except OSError as error:
            if error.errno != errno.EBUSY:  # a mount point, as /etc/hosts is in a container
                raise
            self.path.write_bytes(self.new)
        self.module.set_default_selinux_context(str(self.path), False)

    def _back_up(self) -> None:
        copy, number = f"{self.path}.before-gpuready", 0
        while os.path.lexists(copy):
            number += 1
            copy = f"{self.path}.before-gpuready.{number}"
        Path(copy).touch(0o600)
        shutil.copy2(self.path, copy)

    def _mode(self) -> int:
        return int(self.entry["mode"], 8)

    def _owner(self) -> tuple[int, int]:
        try:
            account = pwd.getpwnam(self.entry["owner"])
        except KeyError:
            if self.module.check_mode:  # an earlier task would have made it
                return -1, -1
            raise ValueError(f"{self.path} is to belong to {self.entry['owner']}, and there is no such user.") from None
        return account.pw_uid, account.pw_gid


def _write(changed: list[Item], pending: set[str], notes: Path | None, keep_old: bool) -> None:
    """Validate all, then note what must follow, and only then replace the first."""
    for item in changed:
        item.stage()
    if notes and pending:
        notes.mkdir(parents=True, exist_ok=True)
        for name in pending:
            (notes / name).touch()
        for item in changed if keep_old else ():
            item.keep_old(notes / "undo")
    for item in changed:
        item.apply()


def _add_to_index(index: Path, entries: list[dict[str, Any]], notes: Path | None) -> None:
    """The index only saves later runs some time, so nothing fails for it."""
    states = {entry["path"]: entry["state"] for entry in entries}
    if notes:
        states[str(notes)] = "absent"
    listed: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        listed = dict(json.loads(index.read_bytes()))
    if not states.items() <= listed.items():
        with contextlib.suppress(OSError):
            index.touch(0o600)
            index.write_text(json.dumps({**listed, **states}))


def main() -> None:
    module = AnsibleModule(
        {
            "files": {"type": "list", "elements": "dict", "options": ENTRY, "required": True},
            "pending_dir": {"type": "path"},
            "keep_old": {"type": "bool", "default": False},
            "index": {"type": "path"},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    notes = module.params["pending_dir"] and Path(module.params["pending_dir"])
    changed = []
    try:
        changed = [item for item in (Item(module, entry) for entry in module.params["files"]) if item.differs()]
        pending = {name for item in changed for name in item.notifies()}
        pending.update(os.listdir(notes) if notes and notes.is_dir() else [])
        if not module.check_mode:
            _write(changed, pending, notes, module.params["keep_old"])
            if module.params["index"]:
                _add_to_index(Path(module.params["index"]), module.params["files"], notes)
    except (OSError, ValueError) as error:
        module.fail_json(msg=str(error))
    else:
        module.exit_json(
            changed=bool(changed),
            paths=[str(item.path) for item in changed],
            pending=sorted(pending),
            at=time.time(),
            diff=[item.diff() for item in changed] if module._diff else [],
        )
    finally:
        for item in changed:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(item.staged or "")


if __name__ == "__main__":
    main()
