"""Read Slurm's text formats with the standard library alone, so that it works on nodes too."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterator

# With no flag Slurm sets every vendor's mask, and on AMD the second one filters what the first leaves.
MASK_FLAGS = {"nvidia": "nvidia_gpu_env", "amd": "amd_gpu_env"}
_PAIR = re.compile(r'(?:^|\s)([A-Za-z][\w/:]*)=("[^"]*"|\S*)')
_CONF_PAIR = re.compile(r'(?<!\S)([\w.]+)\s*[-*+/]?=\s*("[^"]*"(?!\S)|\S*)', re.ASCII)
_COMMENT = re.compile(r"(\\.)|#.*")
_CONTINUATION_OR_ESCAPE = re.compile(r"\\(?:[^\S\n]*(?:\n|\Z)|(.))")
_GRES_SYNONYMS = {"files": "file", "link": "links"}
_MOST_NAMES = 1 << 20
_LINES_OF_THEIR_OWN = ("nodename", "partitionname", "nodeset", "downnodes", "frontendname")
_MULTIPLES = {suffix: 1024**power for power, suffix in enumerate(("", "K", "M", "G", "T", "P"))}
_INCLUDE = re.compile(r"(?im)^[ \t]*include[ \t]+([^\s#]+).*$")
_FREE_TEXT = ("Reason=", "Comment=", "Extra=")
_OLD_RELEASES = [(19, 5), (20, 2), (20, 11), (21, 8), (22, 5), (23, 2)]  # then May and November of each year


def expand(hostlist: str) -> list[str]:
    """Expand `a[01-03,7],b` in the order written. Slurm uses this form for device files too.

    Raise ValueError for a range that is malformed, or too long to be meant.
    """
    if "[" not in hostlist:
        return hostlist.replace(",", " ").split()
    names: list[str] = []
    for item in re.findall(r"(?:[^,\s\[]|\[[^\]]*\])+", hostlist):
        pieces = re.split(r"\[([^\]]*)\]", item)
        size = math.prod(sum(len(numbers) for numbers, _ in _ranges(piece)) for piece in pieces[1::2])
        if len(names) + size > _MOST_NAMES:
            raise ValueError(f"{item} has too many names")
        choices = [_numbers(piece) if i % 2 else [piece] for i, piece in enumerate(pieces)] if size else [[]]
        names.extend("".join(parts) for parts in itertools.product(*choices))
    return names


def _ranges(text: str) -> Iterator[tuple[range, int]]:
    """Yield each range of `01-03,7`, with its width. One that is too long is cut to just over the limit."""
    for part in text.split(","):
        first, _, last = part.strip().partition("-")
        yield range(int(first), int(last or first) + 1)[: _MOST_NAMES + 1], len(first)


def _numbers(text: str) -> list[str]:
    return [str(number).zfill(width) for numbers, width in _ranges(text) for number in numbers]


def pairs(line: str) -> dict[str, str]:
    """Return a line's `Key=value` pairs, with keys in lower case."""
    return {key.lower(): value.strip('"') for key, value in _PAIR.findall(line)}


def conf_lines(text: str) -> list[dict[str, str]]:
    """Return the pairs on each line of a config file that has any, with keys in lower case.

    Like Slurm, drop the comments first. Then a backslash at a line's end joins the next line to it with nothing
    between them, and any other backslash only protects the character after it.
    """
    lines = _CONTINUATION_OR_ESCAPE.sub(r"\1", _COMMENT.sub(r"\1", text)).split("\n")
    found = ({key.lower(): value.strip('"') for key, value in _CONF_PAIR.findall(line)} for line in lines)
    return [line for line in found if line]


def gres_lines(text: str) -> list[dict[str, str]]:
    """Return the lines of a gres.conf, with one spelling for what Slurm takes in several."""
    return [_gres_line(line) for line in conf_lines(text)]


def _gres_line(line: dict[str, str]) -> dict[str, str]:
    kept = {key: value for key, value in line.items() if _GRES_SYNONYMS.get(key) not in line}
    return {_GRES_SYNONYMS.get(key, key): value.lower() if key == "name" else value for key, value in kept.items()}


def conf_options(text: str) -> dict[str, str]:
    """Return the cluster-wide options of a slurm.conf."""
    lines = (line for line in conf_lines(text) if next(iter(line)) not in _LINES_OF_THEIR_OWN)
    return {key: value for line in lines for key, value in line.items()}


def include_names(text: str) -> list[str]:
    """Return the files that a config's Include lines name, as they are written."""
    return _INCLUDE.findall(text)


def with_includes(text: str, read: Callable[[str], str | None]) -> str:
    """Put `read(name)` in the place of each Include line. A file for which it gives None counts as empty."""
    return _INCLUDE.sub(lambda line: read(line[1]) or "", text)


def shown_config(text: str) -> dict[str, str]:
    """Return the options in the output of `scontrol show config`, with keys in lower case."""
    return {key.lower(): value for key, value in re.findall(r"(?m)^(\w+) += (.*)$", text)}


def pinged_controllers(text: str) -> dict[str, bool]:
    """Return whether each controller in the output of `scontrol ping` answers. The primary comes first."""
    return {name: state == "UP" for name, state in re.findall(r"(?m)^Slurmctld\(\w+\) at (\S+) is (\w+)", text)}


def shown_values(text: str) -> dict[str, list[str]]:
    """Return each option's values in that output, where one that may be given twice is shown as `Prolog[0]`."""
    found: dict[str, list[str]] = {}
    for key, value in re.findall(r"(?m)^(\w+)(?:\[\d+\])? += (.*)$", text):
        found.setdefault(key.lower(), []).append(value.strip())
    return found


def counts(text: str) -> dict[str, int]:
    """Return name -> count from a list of licences or GRES, such as `matlab:2,gpu:h100=4,bandwidth:2K,nic`."""
    found: dict[str, int] = {}
    for item in filter(None, re.split(r"[,;|]", text)):
        counted = re.fullmatch(r"(.*)[:=*](\d+)([KMGTP]?)", item, re.IGNORECASE)
        name, count = (counted[1], int(counted[2]) * _MULTIPLES[counted[3].upper()]) if counted else (item, 1)
        found[name] = found.get(name, 0) + count
    return found


def record(text: str) -> dict[str, str]:
    """Parse a job or a partition of `scontrol show`, where a few values run to the end of their line."""
    fields: dict[str, str] = {}
    for line in map(str.strip, text.splitlines()):
        if line.startswith(_FREE_TEXT):
            key, _, value = line.partition("=")
            fields[key.lower()] = value
        else:
            fields.update(pairs(line))
    return fields


def gpu_counts(gres: str) -> dict[str, int]:
    """Return type -> count from `gpu:h100:8(S:0-1),nic:2`. An untyped GPU has the type ""."""
    counts: dict[str, int] = {}
    for item in re.sub(r"\([^)]*\)", "", gres).split(","):
        name, *rest = item.split(":")
        if name == "gpu":
            count = int(rest.pop()) if rest and rest[-1].isdigit() else 1
            kind = rest[0] if rest else ""
            counts[kind] = counts.get(kind, 0) + count
    return counts


def gres_devices(lines: list[dict[str, str]]) -> list[list[str]]:
    """Return the device files of each GPU that these gres.conf lines name, in order."""
    devices = []
    for line in map(_gres_line, lines):  # an older snapshot has them as they were written
        if line.get("name") == "gpu":
            if "multiplefiles" in line:
                devices.append(expand(line["multiplefiles"]))
            else:
                devices.extend([path] for path in expand(line.get("file", "")))
    return devices


def release(version: str) -> tuple[int, int] | None:
    """Return (24, 11) for `slurm-wlm 24.11.5`."""
    found = re.search(r"(\d\d)\.(\d\d)", version)
    return (int(found[1]), int(found[2])) if found else None


def autodetect(lines: list[dict[str, str]]) -> str:
    """Return, in lower case, the AutoDetect of a node with these gres.conf lines. Its own beats the cluster's.

    On a device's line, Slurm heeds it only after a NodeName.
    """
    heeded = (line for line in lines if "autodetect" in line and ("nodename" in line or "name" not in line))
    found = sorted(heeded, key=lambda line: "nodename" in line)
    return found[-1]["autodetect"].lower() if found else "off"


def release_number(release: tuple[int, int]) -> int:
    """Number Slurm's releases in order, so that a difference says how many lie between two."""
    later = (release[0] - 23) * 2 + (release[1] > 5) - 1
    return len(_OLD_RELEASES) + later if release > _OLD_RELEASES[-1] else sum(old < release for old in _OLD_RELEASES)


def reach(release: tuple[int, int]) -> int:
    """Return how many releases back this one reads state and serves nodes."""
    return 3 if release >= (24, 11) else 2


def cpus_per_gpu(cpus: int, gpus: int) -> int:
    """Return a GPU's share of a node, with an eighth of the CPUs left to the system and to jobs with no GPU."""
    return max(1, cpus * 7 // 8 // gpus)
