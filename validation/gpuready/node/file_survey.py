"""See, with the probe, how the files are that the roles have written, so that no module has to compare them later.

The `files` module lists its paths in INDEX. That is only a cache: a path that it lacks goes to the module.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import os
import pwd
import stat
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuready import probe
from gpuready.common import remote
from gpuready.node import site_files

INDEX = "/run/gpuready-files.json"  # path -> the `state` that it was last given
_SYSTEM_PLACES = ("/etc/", "/opt/gpuready/", "/usr/", "/var/")  # any other is likely to be on shared storage
_SECONDS = 5


@dataclass
class Survey:
    snapshot: dict[str, Any]
    files: list[str]  # see `sealed`
    at: float  # by the host's clock


@remote.entry_point
def with_snapshot(request: dict[str, Any], salt: str) -> Survey:
    snapshot = probe.snapshot_json(request)
    return Survey(snapshot, [sealed(description, salt) for description in describe_all(Path(INDEX))], time.time())


def sealed(description: str, salt: str) -> str:
    """A log may show the reply, and a file may hold only a password, which a plain digest would let one guess."""
    return hashlib.sha256(site_files.encode(f"{salt}\0{description}")).hexdigest()


def describe_all(index: Path, places: tuple[str, ...] = _SYSTEM_PLACES, seconds: float = _SECONDS) -> list[str]:
    """Describe the listed paths in those places, or as many as can be read in that time, as a mount may hang."""
    descriptions: list[str] = []

    def read() -> None:
        with contextlib.suppress(OSError, ValueError, AttributeError):  # there is no index, or it is damaged
            for path, state in json.loads(index.read_bytes()).items():
                with contextlib.suppress(OSError, KeyError):  # it is missing, or its owner has no name
                    if path.startswith(places):
                        descriptions.append(_describe(path, state))

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(seconds)
    return list(descriptions)


def _describe(path: str, state: str) -> str:
    """Look at no more than the module would: a link may lead to an image of many gigabytes."""
    if state == "absent":
        return _description(path, "present" if os.path.lexists(path) else "absent")
    if state == "link":
        return _description(path, "link", os.readlink(path))
    status = os.stat(path)
    owner = pwd.getpwuid(status.st_uid).pw_name
    if state == "file" and stat.S_ISREG(status.st_mode):
        digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()
        return _description(path, "file", owner, stat.S_IMODE(status.st_mode), digest)
    return _description(path, "directory" if stat.S_ISDIR(status.st_mode) else "other", owner)


def describe_entry(entry: Mapping[str, Any]) -> str:
    """Describe a path as it is when this entry of the `files` module has nothing to change."""
    path, state, owner = entry["path"], entry.get("state", "file"), entry.get("owner", "root")
    if state == "absent":
        return _description(path, state)
    if state == "link":
        return _description(path, state, entry.get("target"))
    if state == "directory":
        return _description(path, state, owner)
    encoded = entry.get("secret_base64") or entry.get("content_base64")
    content = base64.b64decode(encoded) if encoded else site_files.encode(entry.get("content") or "")
    digest = entry.get("secret_digest") or hashlib.sha256(content).hexdigest()
    return _description(path, state, owner, int(str(entry.get("mode", "0644")), 8), digest)


def _description(*parts: object) -> str:
    return "\0".join(map(str, parts))
