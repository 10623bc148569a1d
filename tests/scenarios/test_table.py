"""molecule/scenarios.yml agrees with the scenarios and roles that there are."""

import subprocess
from fnmatch import fnmatchcase

import pytest
import yaml

from tests.scenarios.choose import choose
from tests.scenarios.table import ROOT, load

TABLE = load()
FOLDERS = sorted(path.parent for path in ROOT.glob("molecule/*/molecule.yml"))
each_scenario = pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)


def settings(folder):
    return yaml.safe_load((folder / "molecule.yml").read_text())


@each_scenario
def test_molecule_finds_every_test_of_the_scenario(folder):
    """Molecule passes a scenario in which it finds no test."""
    verifier = settings(folder).get("verifier", {})
    tests = folder / verifier.get("directory", "tests")
    named = [tests / path for path in verifier.get("additional_files_or_dirs", [])]
    assert [path for path in named if not path.exists()] == []
    assert named or list(tests.rglob("test_*.py"))


def test_every_scenario_is_listed_and_some_path_leads_to_it():
    with_tests = {path.parent.name for path in ROOT.glob("molecule/*/tests") if list(path.glob("test_*.py"))}
    assert set(TABLE.scenarios) == {folder.name for folder in FOLDERS} >= with_tests
    assert {name for names in TABLE.paths.values() for name in names} == set(TABLE.scenarios)


def test_every_role_has_a_row():
    roles = {path.parents[1].name for path in ROOT.glob("roles/*/meta/main.yml")}
    rows = {pattern for pattern, names in TABLE.paths.items() if pattern.startswith("roles/") and names}
    assert rows == {f"roles/{role}/*" for role in roles}


def test_every_row_is_the_first_match_of_some_file_and_all_of_the_product_has_a_row():
    files = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    first = {path: next((row for row in TABLE.paths if fnmatchcase(path, row)), None) for path in files}
    assert set(TABLE.paths) - set(first.values()) == set()
    product = ("roles/", "plugins/", "playbooks/", "validation/")
    assert [path for path in files if path.startswith(product) and not first[path]] == []


@each_scenario
def test_a_scenario_shares_the_lab_if_and_only_if_it_starts_from_the_default_one(folder):
    given = settings(folder)
    converges = "converge" in given.get("scenario", {}).get("test_sequence", ["converge"])
    assert TABLE.scenarios[folder.name].shared == (converges and "ansible" not in given)


def test_what_ci_always_runs_fits_the_budget_and_that_fits_90_minutes_on_a_slow_runner():
    always = choose(TABLE, {})
    expected = {"default", "job_safety", "update", "membership", "diagnosis", "software", "from_release"}
    assert set(always.chosen) >= expected
    assert always.minutes <= TABLE.budget_minutes
    assert 1.35 * TABLE.budget_minutes < 90  # on cores 0.6 times as fast, as a scenario waits for half its time


def test_the_docs_describe_every_scenario():
    text = (ROOT / "docs/reference/tests.md").read_text()
    assert [name for name in TABLE.scenarios if f"`{name}`" not in text] == []
