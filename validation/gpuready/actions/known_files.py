"""What the probe has seen of a host's files, for as long as this run has done nothing that could change them.

It is kept in the directory that Ansible makes for the run. A fact would outlive the run in a fact cache, and a task
that fails could not take it back.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible import constants

from gpuready.node import file_survey


@dataclass
class KnownFiles:
    files: list[str]
    salt: str
    clock_ahead: float  # of the control machine's, in seconds

    def agree_with(self, entries: Iterable[Mapping[str, Any]]) -> bool:
        """Say whether the `files` module is known to have nothing to change for these entries."""
        return all(file_survey.sealed(file_survey.describe_entry(entry), self.salt) in self.files for entry in entries)

    def time_on_the_host(self) -> float:
        return time.time() + self.clock_ahead


def remember(host: str, survey: file_survey.Survey, salt: str) -> None:
    _path(host).write_text(json.dumps(asdict(KnownFiles(survey.files, salt, survey.at - time.time()))))


def recall(host: str) -> KnownFiles | None:
    try:
        return KnownFiles(**json.loads(_path(host).read_bytes()))
    except FileNotFoundError:
        return None


def forget(host: str) -> None:
    _path(host).unlink(missing_ok=True)


def _path(host: str) -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP) / f"gpuready-files-{quote(host, safe='')}"
