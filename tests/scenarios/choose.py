"""Print the scenarios that CI runs for this commit, and on standard error why. No clock has a say."""

from __future__ import annotations

import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.scenarios.table import ROOT, Table, load

RECENT_HOURS = 12


@dataclass
class Choice:
    chosen: list[str]
    minutes: float
    left_out: list[str]  # those that the change concerns, the most closely concerned first


def _git(repository: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=repository, check=True, stdout=subprocess.PIPE, text=True).stdout


def find_base(repository: Path) -> str:
    """Return what HEAD is compared with.

    A clean clone of main does not know what main was before. There the change is the commits of the hours before HEAD.
    """
    if _git(repository, "for-each-ref", "--no-contains=HEAD", "refs/remotes/origin/main"):
        return _git(repository, "merge-base", "HEAD", "origin/main").strip()
    committed = int(_git(repository, "log", "-1", "--format=%ct"))
    older = _git(repository, "rev-list", "-1", "--first-parent", f"--min-age={committed - RECENT_HOURS * 3600}", "HEAD")
    empty_tree = _git(repository, "hash-object", "-t", "tree", os.devnull)
    return (older or empty_tree).strip()


def changed_lines(repository: Path, base: str) -> dict[str, int]:
    """Return path -> lines added and removed. A binary file, or a change of mode, counts as one line."""
    lines = {}
    for record in _git(repository, "diff", "--numstat", "--no-renames", "-z", base, "HEAD", "--").split("\0")[:-1]:
        added, removed, path = record.split("\t", 2)
        lines[path] = 1 if added == "-" else max(1, int(added) + int(removed))
    return lines


def choose(table: Table, changes: dict[str, int]) -> Choice:
    """A file's changed lines are shared out among its scenarios. Those with the most are taken while they fit."""
    concern: dict[str, float] = defaultdict(float)
    for path, lines in sorted(changes.items()):
        names = table.concerned_by(path)
        for name in names:
            concern[name] += lines / len(names)

    chosen = [name for name, scenario in table.scenarios.items() if scenario.ci == "always"]
    minutes = table.setup_minutes + sum(table.scenarios[name].minutes for name in chosen)
    left_out = []
    for name in sorted(concern.keys() - chosen, key=lambda name: (-concern[name], name)):
        scenario = table.scenarios[name]
        if scenario.ci != "never" and minutes + scenario.minutes <= table.budget_minutes:
            chosen.append(name)
            minutes += scenario.minutes
        elif scenario.test_all:
            left_out.append(name)
    return Choice(chosen, minutes, left_out)


def main() -> None:
    table, base = load(), os.environ.get("CI_BASE") or find_base(ROOT)
    changes = changed_lines(ROOT, base)
    choice = choose(table, changes)
    print(
        f"Files changed since {base[:12]}: {len(changes)}.\n"
        f"Chosen, for {choice.minutes:g} of {table.budget_minutes:g} minutes: {' '.join(choice.chosen)}\n"
        f"Also concerned, and left to `make test-all`: {' '.join(choice.left_out) or 'none'}",
        file=sys.stderr,
    )
    print(*choice.chosen)


if __name__ == "__main__":
    main()
