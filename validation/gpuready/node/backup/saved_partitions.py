"""The partitions that slurmctld last had, which it does not bring back by itself when it starts."""

from __future__ import annotations

import itertools
import re
from pathlib import Path

from gpuready.common.errors import HostError
from gpuready.node.backup.state_folder import QUEUE

_FILE = "part_state"
_VERSION_AND_TIME, _CPU_BIND = 10, 4  # bytes
# After its name, each record has so many bytes of numbers, and then so many texts. Releases add to both: 21.08 has
# 40 and 9, and 26.05 has 46 and 10.
_LAYOUTS = list(itertools.product(range(40, 81, 2), range(9, 16)))


def with_jobs(folder: Path) -> list[str]:
    """Return those that the saved queue mentions. A job has its partitions as one text, with commas between them."""
    saved, queue = _read(folder, _FILE), _read(folder, QUEUE)
    return [name for name in (names(saved) if saved else []) if re.search(re.escape(name.encode()) + b"[,\0]", queue)]


def _read(folder: Path, name: str) -> bytes:
    return next((path.read_bytes() for path in (folder / name, folder / f"{name}.old") if path.exists()), b"")


def names(saved: bytes) -> list[str]:
    for number_bytes, texts in _LAYOUTS:
        try:
            return _names_in_layout(saved, number_bytes, texts)
        except ValueError:
            continue
    raise HostError(
        f"{_FILE} in StateSaveLocation cannot be read. See that slurm_partitions has every partition with jobs, move "
        f"{_FILE} and {_FILE}.old away, and run again."
    )


def _names_in_layout(saved: bytes, number_bytes: int, texts: int) -> list[str]:
    found, place = [], _text(saved, 0)[1] + _VERSION_AND_TIME
    while place != len(saved):
        name, place = _text(saved, place + _CPU_BIND)
        if not name:
            raise ValueError("a partition has a name")
        found.append(name)
        place += number_bytes
        for _ in range(texts):
            place = _text(saved, place)[1]
    return found


def _text(saved: bytes, place: int) -> tuple[str, int]:
    """Return the text that starts there, and where it ends. Its length comes first, and counts a closing zero."""
    start = place + 4
    end = start + int.from_bytes(saved[place:start], "big")
    if end > len(saved) or (end > start and saved.find(b"\0", start) != end - 1):
        raise ValueError("not a text")
    return saved[start:end].rstrip(b"\0").decode(), end
