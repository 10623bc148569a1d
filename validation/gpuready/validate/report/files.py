"""Write a report in the formats that were asked for."""

from __future__ import annotations

import errno
import json
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gpuready.common import files
from gpuready.common.errors import InputError
from gpuready.validate.report import Report, junit, text


def _json(report: Report) -> str:
    """Give each result one line. With `indent`, Python's encoder is several times as slow."""
    members = []
    for key, value in report.to_json().items():
        if value and isinstance(value, list):
            items = ",\n  ".join(map(json.dumps, value))
            members.append(f' "{key}": [\n  {items}\n ]')
        else:
            members.append(f' "{key}": {json.dumps(value)}')
    return "{\n" + ",\n".join(members) + "\n}\n"


def _html(report: Report) -> str:
    from gpuready.validate.report import html  # Jinja2 is slow to import

    return html.render(report)


FORMATS: dict[str, Callable[[Report], str]] = {
    "json": _json,
    "junit": junit.render,
    "html": _html,
}


def _descriptor(path: str) -> str | None:
    """Return the open file's number, if the path is a name for one, as /dev/stdout and a shell's >(...) are."""
    if path == "-":
        return "1"
    for _ in range(40):  # the kernel's limit on links
        folder, name = os.path.split(path)
        if os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return name
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def _asked(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: values[name] for name in FORMATS if values[name] is not None}


def takes_stdout(values: Mapping[str, Any]) -> bool:
    return any(_descriptor(path) == "1" for path in _asked(values).values())


def refuse_unwritable(values: Mapping[str, Any]) -> None:
    """Find out before the jobs, and not after them."""
    taken: dict[str, str] = {}
    for name, path in _asked(values).items():
        place = "standard output" if _descriptor(path) == "1" else os.path.realpath(path)
        if place in taken and place != os.devnull:
            raise InputError(f"--{taken[place]} and --{name} cannot both go to {place}.")
        taken[place] = name
        needed = path if os.path.exists(path) else f"{os.path.dirname(place)}/."
        unfit = path.endswith("/") or os.path.isdir(place) or not os.access(needed, os.W_OK)
        if unfit and _descriptor(path) != "1":
            raise InputError(f"The report cannot be written to {path}.")


def write(report: Report, values: Mapping[str, Any]) -> None:
    """A file that cannot be written costs neither the others nor the verdict."""
    failures = []
    for name, path in _asked(values).items():
        try:
            _write(path, FORMATS[name](report).encode())
        except OSError as error:
            failures.append(f"The report cannot be written to {path}: {error.strerror}.")
    if failures:
        raise InputError(" ".join([*failures, text.printable(text.verdict(report))]))


def _write(path: str, content: bytes) -> None:
    if _descriptor(path) == "1":
        sys.stdout.flush()
        sys.stdout.buffer.write(content)  # UTF-8, as it declares, whatever the locale
        sys.stdout.buffer.flush()
    elif _descriptor(path) or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path, "ab") as stream:
            stream.write(content)
    else:
        try:
            files.replace(Path(os.path.realpath(path)), content)
        except OSError as error:
            # The file may be ours to write but not to replace: in another's folder, or mounted into a container.
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EROFS):
                raise
            Path(path).write_bytes(content)
