"""Which scenarios a change gets, and what a clone takes for the change."""

import os
import subprocess

import pytest

from tests.scenarios.choose import changed_lines, choose, find_base
from tests.scenarios.table import Scenario, Table

SCENARIOS = [
    Scenario("core", 10, ci="always"),
    Scenario("big", 5),
    Scenario("middling", 4),
    Scenario("small", 1),
    Scenario("unstable", 1, ci="never"),
]
PATHS = {"*.md": [], "big/*": ["big"], "middling/*": ["middling"], "*": ["big", "middling", "small", "unstable"]}
TABLE = Table(18, 2, {scenario.name: scenario for scenario in SCENARIOS}, PATHS)


@pytest.mark.parametrize(
    ("changes", "chosen", "left_out"),
    [
        ({}, [], []),
        ({"big/README.md": 900}, [], []),
        ({"molecule/small/tests/test_it.py": 1}, ["small"], []),
        ({"big/a": 10, "middling/a": 11}, ["middling"], ["big"]),
        ({"big/a": 11, "middling/a": 10}, ["big"], ["middling"]),
        ({"middling/a": 1, "everywhere": 1000}, ["middling", "small"], ["big", "unstable"]),
    ],
)
def test_the_most_closely_concerned_are_taken_while_they_fit(changes, chosen, left_out):
    choice = choose(TABLE, changes)
    assert (choice.chosen, choice.left_out) == (["core", *chosen], left_out)
    assert choice.minutes <= TABLE.budget_minutes


def git(folder, *arguments, hour=0):
    date = f"@{1_700_000_000 + hour * 3600} +0000"
    environment = {**os.environ, "GIT_COMMITTER_DATE": date, "GIT_CONFIG_GLOBAL": os.devnull}
    argv = ["git", "-c", "user.name=test", "-c", "user.email=test@example.test", *arguments]
    subprocess.run(argv, cwd=folder, env=environment, check=True, capture_output=True)


def commit(folder, name, hour, content=b"one\ntwo\n"):
    (folder / name).write_bytes(content)
    git(folder, "add", "--all")
    git(folder, "commit", "--message=Change", hour=hour)


@pytest.fixture
def clone(tmp_path):
    origin = tmp_path / "origin"
    git(tmp_path, "init", "--initial-branch=main", "origin")
    commit(origin, "old", hour=0)
    commit(origin, "naïve name", hour=30)
    commit(origin, "binary", hour=33, content=b"\0")

    def make(*options):
        git(tmp_path, "clone", *options, origin.as_uri(), "clone")
        return tmp_path / "clone"

    return make


def change_of(folder):
    return changed_lines(folder, find_base(folder))


def test_in_a_clean_clone_the_change_is_the_latest_hours_of_commits(clone):
    assert change_of(clone()) == {"naïve name": 2, "binary": 1}


def test_ahead_of_main_it_is_what_main_lacks(clone):
    folder = clone()
    commit(folder, "mine", hour=34)
    assert change_of(folder) == {"mine": 2}


def test_with_no_history_it_is_everything(clone):
    assert set(change_of(clone("--depth=1"))) == {"old", "naïve name", "binary"}
