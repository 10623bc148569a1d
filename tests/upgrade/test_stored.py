"""What the release has stored, on the control machine and on the hosts, is read whole and stays in use."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from gpuready.cli.main import main
from gpuready.common import serde, snapshot
from gpuready.inventory.state import State
from gpuready.lab import hardware, simulator
from gpuready.plan.cluster import planner
from gpuready.plan.slurm import job_safety
from gpuready.plan.slurm.job_safety import layout
from gpuready.validate.jobs import baseline
from tests.builders import cluster_hosts
from tests.plan.software.effects import job_scripts, with_effects
from tests.plan.software.login_node import LoginNode
from tests.upgrade.release import lost

SITE = yaml.safe_load(Path(__file__).with_name("settings.yml").read_text())


def read(path):
    return json.loads(path.read_text())


def plan_today(left, **changes):
    """Return the cluster's plan, and host -> the files of its software."""
    hosts = cluster_hosts(**{**SITE, **changes})
    for host in hosts:
        host.seen.paths["/sw"] = snapshot.Path(True, shared=True)
    planned = planner.plan(hosts, State(left / ".gpuready"), inventory_folder=left)
    files = {host.name: [] for host in hosts}
    for host in hosts:
        for role in ("apptainer", "images", "profiles", "environments"):
            files[host.name] += with_effects(role, planner.PLANNERS[role](host, planned))["files"]
    return planned, files


@pytest.fixture(scope="module")
def today(left):
    return plan_today(left)


def test_a_loss_is_seen_at_any_depth_and_a_new_field_is_none():
    old = {"a": [{"b": 1}], "c": [1, 2], "d": "x"}
    assert lost(old, {**old, "a": [{"b": 1, "new": 2}]}) == []
    assert [line.partition(":")[0] for line in lost(old, {"a": [{"b": 2}], "c": [1]})] == [".a[0].b", ".c", ".d"]


def test_secrets_and_pins_are_read(left):
    state = State(left / ".gpuready")
    password = (left / ".gpuready/secrets/accounting_database_password").read_text().strip()
    assert (state.munge_key(), state.password("accounting_database_password")) == (b"k" * 1024, password)
    assert state.pins() == read(left / ".gpuready/images.json")["pins"] != {}


def test_hardware_records_are_read_whole_and_the_same_hardware_is_no_fault(left, today):
    planned, _ = today
    assert (planned.faults, sorted(planned.records)) == ({}, ["amd1", "ctl", "nv1", "nv2"])
    for name, record in planned.records.items():
        old = read(left / f".gpuready/hardware/{name}.json")
        assert lost(old, serde.dump(State(left / ".gpuready").record(name))) == []
        assert lost(old, {**serde.dump(record), "recorded_at": old["recorded_at"]}) == []


def test_slurms_new_config_keeps_every_gpu_in_its_place_and_harms_no_job_that_has_its_steps(left, today):
    old, new = read(left / "slurm.json"), today[0].slurm.files
    assert new["gres.conf"] == old["gres.conf"]
    causes = job_safety.possible_causes(layout.of_conf(old["slurm.conf"]), layout.of_conf(new["slurm.conf"]), {})
    # On a running cluster, that one waits until every job has a step on each of its nodes.
    assert causes == ["PrologFlags would get Alloc, as Contain and X11 imply"]


def test_no_module_is_lost_and_only_the_default_pytorch_is_built_anew(left, today):
    for host, old_files in read(left / "files.json").items():
        new = {entry["path"]: entry for entry in today[1][host] if entry.get("state") != "absent"}
        removed = {entry["path"] for entry in today[1][host]} - set(new)
        old = {entry["path"]: entry for entry in old_files if entry.get("state") != "absent"}
        assert removed & set(old) == set()
        # A file is written through a link that is in its place, and would replace that link's target.
        assert [path for path in old if "target" in old[path] and "content" in new.get(path, {})] == []
        # A job that has loaded the old pytorch keeps its link, and the link `default` beats a .modulerc.lua.
        stay = ("/opt/gpuready/modules/pytorch-2.13.0-", "/.modulerc.lua")
        assert [path for path in old if path not in new and not any(part in path for part in stay)] == []
        stored = {path: entry["target"] for path, entry in old.items() if entry.get("target", "").startswith("/sw/")}
        assert len(stored) == 6
        assert {path: new[path]["target"] for path in stored if path in new}.items() <= stored.items()
        assert len(stored.keys() - new.keys()) == 1


def test_lmod_lists_the_old_modules_and_a_new_default_beats_the_one_that_the_release_named(left, lmod, tmp_path):
    entries = [{"name": "plain", "version": version, "kind": "venv"} for version in ("1", "2", "3")]
    entries[1]["default"] = True
    _, files = plan_today(left, environments_list=entries)
    by_path = {entry["path"]: entry for entry in [*read(left / "files.json")["ctl"], *files["ctl"]]}
    node = LoginNode(tmp_path / "ctl", [*job_scripts(tmp_path), *by_path.values()], lmod)
    assert node.bash("module load plain vision 2>&1; echo $LOADEDMODULES") == "plain/2:vision/1"
    old = LoginNode(tmp_path / "old", read(left / "files.json")["ctl"], lmod)
    listed_before, listed = (set(each.bash("module --terse avail 2>&1").split()[1:]) for each in (old, node))
    assert {"plain/1", "vision/1", "mamba", "gpu"} <= listed_before <= listed


def judged(path, capsys):
    status = main(["check", "--snapshot", str(path), "--json", "-"])
    results = json.loads(capsys.readouterr().out)["results"]
    return status, [(r["check"], r["message"]) for r in results if r["status"] in ("fail", "unknown")]


def test_a_snapshot_with_every_part_is_read_whole_and_its_node_is_still_ready(left, capsys):
    old = read(left / "snapshot.json")
    assert lost(old, serde.dump(snapshot.Snapshot.from_json(old, "it"))) == []
    assert judged(left / "snapshot.json", capsys) == (0, [])


@pytest.mark.parametrize("model", ["h100", "a100-mig", "mi300x-cpx"])
def test_the_releases_own_snapshot_and_report_are_judged_and_compared(release, model, tmp_path, monkeypatch, capsys):
    root = tmp_path / "root"
    root.mkdir()
    simulator.write(hardware.build("n1", [hardware.MODELS[model]] * 2, (1, 2, 1)), root)
    monkeypatch.setenv("PATH", f"{root}/bin:/usr/bin:/bin")
    old, new, old_report, new_report = (str(tmp_path / f"{name}.json") for name in "abcd")
    Path(old).write_text(release.run(sys.executable, "-m", "gpuready", "snapshot", "--sysroot", root))
    release.run(sys.executable, "-m", "gpuready", "check", "--snapshot", old, "--json", old_report)
    assert judged(old, capsys) == (0, [])
    main(["snapshot", "--sysroot", str(root)])
    Path(new).write_text(capsys.readouterr().out)
    main(["check", "--snapshot", new, "--json", new_report])
    capsys.readouterr()
    for before, after in ((old, new), (old_report, new_report)):
        assert main(["diff", before, after]) in (0, 1)
        assert [line for line in capsys.readouterr().out.splitlines() if "gone" in line or "verdict" in line] == []
    assert set(read(Path(old_report))) <= set(read(Path(new_report)))
    assert set(read(Path(old_report))["results"][0]) <= set(read(Path(new_report))["results"][0])


def test_reports_of_jobs_are_compared_and_one_of_a_burn_in_is_a_baseline(left, capsys):
    report, burn_in = str(left / "report.json"), str(left / "burn-in.json")
    assert (main(["diff", report, report]), main(["diff", report, burn_in])) == (0, 1)
    assert "level: smoke -> burn-in" in capsys.readouterr().out
    saved = [(each["name"], each["host"], each["value"]) for each in read(left / "burn-in.json")["measurements"]]
    assert [(figure.name, figure.host, figure.value) for figure in baseline.load(burn_in)] == saved != []
