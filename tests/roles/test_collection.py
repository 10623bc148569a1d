"""The roles' interface, the examples, and the modules, none of which needs a node."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gpuready.checks import registry
from gpuready.inventory import variables
from gpuready.node.slurm import daemons
from gpuready.probe.slurm import controller
from gpuready.validate.fleet import hosts
from gpuready.validate.options import OPTIONS

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "role", sorted(path.parent for path in ROOT.glob("roles/*/defaults")), ids=lambda path: path.name
)
def test_defaults_agree_with_the_argument_spec(role):
    options = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    declared = {name: o["default"] for name, o in options.items() if "default" in o and name.startswith(role.name)}
    assert yaml.safe_load((role / "defaults/main.yml").read_text()) == declared


def test_the_docs_name_every_variable_check_and_option():
    docs = "".join(path.read_text() for path in (ROOT / "docs").rglob("*.md"))
    names = [*variables.spec(), *(check.id for check in registry.CHECKS), *(f"--{name}" for name in OPTIONS)]
    assert [name for name in names if f"`{name}" not in docs] == []


def test_the_cluster_is_planned_once_for_all_hosts():
    def tasks(entries):
        for entry in entries or []:
            yield entry
            for part in ("block", "rescue", "always", "pre_tasks", "tasks", "post_tasks"):
                yield from tasks(entry.get(part))

    paths = [*ROOT.glob("roles/*/tasks/*.yml"), *ROOT.glob("playbooks/*.yml")]
    everything = [task for path in paths for task in tasks(yaml.safe_load(path.read_text()))]
    plans = [task for task in everything if task.get("gpuready.cluster.preflight", {}).get("step") == "plan_cluster"]
    assert {task.get("run_once") for task in plans} == {True}


def playbook(inventory, name="playbooks/check_inventory.yml", *arguments, **environment):
    argv = [Path(sys.executable).with_name("ansible-playbook"), "-i", inventory, name, *arguments]
    done = subprocess.run(argv, cwd=ROOT, env={**os.environ, **environment}, input="", capture_output=True, text=True)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted((ROOT / "inventory").glob("*.yml")), ids=lambda path: path.name)
def test_the_example_inventories_pass(example):
    slinky = example.name == "slinky.yml"  # only its cluster can list its nodes
    status, output = playbook(example, *["playbooks/slinky.yml", "--tags=always"] * slinky)
    assert (status, "WARNING" in output) == (0, False), output
    assert hosts.resolve("slinky" if slinky else None, [str(example)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "The inventory has no hosts"),
        ("[slurm_compute]\nn1.test\n", "There is no controller"),
        (
            "[slurm_control]\nn1.test gpuready_simulate=true\n[slurm_compute]\nn1.test\n",
            "Did you mean gpuready_simulated?",
        ),
    ],
)
def test_site_yml_stops_before_it_contacts_a_host(tmp_path, text, cause):
    (tmp_path / "hosts").write_text(text)
    status, output = playbook(tmp_path / "hosts", "site.yml")
    assert (status, cause in output, "Probe" in output) == (2, True, False), output


@pytest.fixture
def files(tmp_path):
    def run(*entries, **more):
        owner = Path(tmp_path).owner()
        arguments = {"files": [{"owner": owner, **entry, "path": str(tmp_path / entry["path"])} for entry in entries]}
        request = json.dumps({"ANSIBLE_MODULE_ARGS": {**arguments, "pending_dir": str(tmp_path / "pending"), **more}})
        done = subprocess.run(
            [sys.executable, ROOT / "plugins/modules/files.py"], input=request, capture_output=True, text=True
        )
        return json.loads(done.stdout)

    return run


def test_a_sites_file_is_kept_and_a_restart_stays_pending(files, tmp_path):
    (tmp_path / "a").write_text("theirs")
    entry = {"path": "a", "content": "ours", "notify": ["daemon"]}
    assert files(entry, _ansible_check_mode=True)["changed"]
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    assert files(entry)["changed"]
    assert (tmp_path / "a.before-gpuready").read_text() == "theirs"
    again = files(entry)
    assert (again["changed"], again["pending"]) == (False, ["daemon"])


def test_one_invalid_file_stops_them_all(files, tmp_path):
    assert files({"path": "a", "content": "x"}, {"path": "b", "content": "x", "validate": ["false"]})["failed"]
    assert list(tmp_path.iterdir()) == []


def test_a_secret_is_not_in_the_diff(files, tmp_path):
    result = files({"path": "key", "secret_base64": "c2VjcmV0", "mode": "0400"}, _ansible_diff=True)
    assert "secret" not in json.dumps(result["diff"]).replace(str(tmp_path), "")
    assert "c2VjcmV0" not in json.dumps(result)
    assert ((tmp_path / "key").read_text(), (tmp_path / "key").stat().st_mode & 0o777) == ("secret", 0o400)


def test_the_files_from_before_an_interrupted_run_are_the_ones_put_back(files, tmp_path):
    (tmp_path / "a").write_text("good")
    (tmp_path / "a").chmod(0o640)
    (tmp_path / "gone").write_text("kept")
    for text in ("first try", "second try"):
        entries = [{"path": "a", "content": text, "notify": ["daemon"]}, {"path": "new", "content": text}]
        assert files(*entries, {"path": "gone", "state": "absent"}, keep_old=True)["changed"]
    assert (tmp_path / "pending/undo" / controller.undo_name(str(tmp_path / "a"))).read_text() == "good"
    daemons.put_back(str(tmp_path / "pending/undo"))
    assert [(tmp_path / name).read_text() for name in ("a", "gone")] == ["good", "kept"]
    assert ((tmp_path / "a").stat().st_mode & 0o777, (tmp_path / "new").exists()) == (0o640, False)


def test_a_default_among_the_variables_is_no_setting_and_each_host_has_its_own_copy():
    defaults = {name: option["default"] for name, option in variables.spec().items() if "default" in option}
    assert "{{" not in json.dumps(defaults)  # they are not templated
    settings = variables.settings("a", defaults)
    assert settings == variables.settings("b", {})
    settings["slurm_conf"]["MaxJobCount"] = 1
    assert variables.settings("b", {})["slurm_conf"] == {}
