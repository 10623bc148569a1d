"""The order of molecule's steps, and who is blamed. molecule and the lab are mocks."""

import pytest

from tests.scenarios import lab_state, run


class MockLab:
    def __init__(self):
        self.calls, self.facts, self.failing, self.leaves = [], set(), [], {}

    def molecule(self, action, scenario):
        call = f"{action} {scenario}"
        self.calls.append(call)
        if action == "destroy":
            self.facts.clear()
        self.facts.update(self.leaves.get(call, []))
        return call not in self.failing


@pytest.fixture
def lab(monkeypatch):
    mock = MockLab()
    monkeypatch.setattr(run, "molecule", mock.molecule)
    monkeypatch.setattr(run.subprocess, "run", lambda argv, **_: mock.calls.append(" ".join(argv[1:3])))
    monkeypatch.setattr(lab_state, "read", lambda _: set(mock.facts))
    return mock


def test_the_shared_lab_is_converged_once_and_the_others_follow(lab):
    assert run.main(["slinky", "software", "default"]) == 0
    assert lab.calls == [
        *("destroy default", "converge default", "verify default", "verify software"),
        *("test slinky", "lab down"),
    ]


def test_a_failure_fails_the_run_and_the_rest_go_on(lab, capsys):
    lab.failing = ["verify update", "test site"]
    assert run.main(["update", "software", "site", "slinky"]) == 1
    said = [line.partition("min  ")[2] for line in capsys.readouterr().out.splitlines()]
    assert said[1:] == ["update failed", "software passed", "site failed", "slinky passed"]


def test_a_scenario_that_changes_the_lab_is_named_and_the_next_gets_a_new_one(lab, capsys):
    lab.leaves = {"verify update": ["ctl: reason of nv1: fan"]}
    assert run.main(["default", "update", "software"]) == 1
    said = capsys.readouterr().out
    assert "update did not leave the lab as it found it:\n    + ctl: reason of nv1: fan\n" in said
    assert "software passed" in said
    assert lab.calls[-4:-1] == ["destroy default", "converge default", "verify software"]


def test_no_scenario_passes_on_a_lab_that_did_not_converge(lab, capsys):
    lab.failing = ["converge default"]
    assert run.main(["default", "update"]) == 1
    assert capsys.readouterr().out.count("was not run") == 2


def test_a_kept_lab_is_never_removed(lab):
    assert run.main(["--keep", "update"]) == 0
    with pytest.raises(SystemExit):
        run.main(["--keep", "slinky"])
    assert lab.calls == ["reset default", "converge default", "verify update"]


def test_all_is_every_scenario_that_can_run_here(lab):
    run.main(["all"])
    assert {"verify changes", "test upgrade", "test vendors"} <= set(lab.calls)
    assert "test upstream" not in lab.calls
