"""The plugins that only decide, under a real ansible-playbook. Simulated snapshots stand in for the probe.

A play names its roles with `when: false`, so that none of their tasks runs and no host is contacted.
"""

import json

import pytest
import yaml

from gpuready.common.snapshot import Unit
from tests.builders import snapshot
from tests.roles.test_collection import ROOT, playbook

pytestmark = pytest.mark.slow

STAND_IN = """
from pathlib import Path
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp=None, task_vars=None):
        text = Path(task_vars["playbook_dir"], task_vars["inventory_hostname"] + ".json").read_text()
        return {"ansible_facts": {"gpuready": text}, "changed": False}
"""
CHANGING = """
from gpuready.actions.base import Action

class ActionModule(Action):
    needs_connection = False
    role = "base"

    def act(self):
        return {"changed": True}
"""
CLUSTER = "[slurm_control]\nctl.test\n[slurm_compute]\nnv1.test\nnv2.test\n"
WRONG_IMAGES = ["-e", '{"images_list": 5}']


def preflight_tasks(name):
    return yaml.safe_load((ROOT / f"roles/preflight/tasks/{name}.yml").read_text())


def planned(role):
    return [
        {"gpuready.cluster.plan": {"role": role}, "register": "planned"},
        {"ansible.builtin.debug": {"msg": "{{ inventory_hostname }} has a plan"}},
    ]


@pytest.fixture
def play(tmp_path):
    (tmp_path / "action_plugins").mkdir()
    (tmp_path / "action_plugins/stand_in.py").write_text(STAND_IN)
    for name in ("localhost", "ctl.test", "nv1.test", "nv2.test", "desk.test"):
        seen = snapshot(name.partition(".")[0], gpus=0 if name == "ctl.test" else 2)
        (tmp_path / f"{name}.json").write_text(json.dumps(seen.to_json()))

    def run(inventory, hosts, roles, tasks, *arguments, later_plays=(), checks=()):
        if "\n" in inventory:
            (tmp_path / "hosts").write_text(inventory)
            inventory = tmp_path / "hosts"
        first = {
            "gpuready.cluster.preflight": {"step": "plan_cluster"},
            "register": "preflight_result",
            "run_once": True,
        }
        only = {
            "hosts": hosts,
            "gather_facts": False,
            "roles": [{"role": f"gpuready.cluster.{role}", "when": False} for role in roles],
            "tasks": [
                *preflight_tasks("inventory"),
                {"stand_in": {}},
                first,
                *checks,
                *preflight_tasks("faults"),
                *tasks,
            ],
        }
        (tmp_path / "play.yml").write_text(json.dumps([only, *later_plays]))
        return playbook(inventory, tmp_path / "play.yml", *arguments)

    return run


def test_hosts_outside_any_cluster_are_planned_alone_and_fail_alone(play, tmp_path):
    unsupported = snapshot("nv2")
    unsupported.system.os_id = "arch"
    (tmp_path / "nv2.test.json").write_text(json.dumps(unsupported.to_json()))
    tasks = [*preflight_tasks("lock"), *planned("nvidia")]
    of_the_cluster = [task for task in preflight_tasks("main")[0]["block"] if "block" in task]
    _, output = play("desk.test,nv2.test", "all,localhost", ["nvidia"], tasks, *WRONG_IMAGES, checks=of_the_cluster)
    assert "localhost has a plan" in output, output
    assert "desk.test has a plan" in output
    assert ("nv2.test: arch 13 is not supported" in output, "nv2.test has a plan" in output) == (True, False)
    assert not (tmp_path / ".gpuready").exists()


def test_a_play_may_have_members_and_other_hosts(play):
    status, output = play(f"desk.test\n{CLUSTER}", "all", ["nvidia"], planned("nvidia"), *WRONG_IMAGES)
    assert (status, output.count("has a plan")) == (0, 4), output


def test_a_role_of_the_cluster_still_needs_a_controller(play):
    status, output = play("desk.test,", "all", ["nvidia", "health"], [])
    assert (status, "There is no controller" in output) == (2, True), output


def test_the_summary_tells_of_changes_and_of_a_failed_host_and_keeps_the_exit_status(play, tmp_path):
    (tmp_path / "action_plugins/changing.py").write_text(CHANGING)
    tasks = [
        {"changing": {}, "when": "inventory_hostname != 'ctl.test'"},
        {"changing": {}, "changed_when": False},
        {"ansible.builtin.fail": {}, "when": "inventory_hostname == 'nv2.test'"},
    ]
    last = yaml.safe_load((ROOT / "playbooks/site.yml").read_text())[-1]
    status, output = play(CLUSTER, "all", ["nvidia"], tasks, later_plays=[last])
    summary = output.partition("Nodes:")[2]
    assert status == 2, output
    assert "nv1.test: 2 x NVIDIA H100" in summary, output
    assert "Changed: nv1.test,nv2.test: base Failed: nv2.test" in summary, output
    assert "ctl.test : ok=6 changed=0" in summary


@pytest.mark.parametrize(("name", "stops"), [("site.yml", True), ("playbooks/nvidia.yml", False)])
def test_the_first_play_of_a_roles_playbook_leaves_other_roles_settings_alone(tmp_path, name, stops):
    (tmp_path / "hosts").write_text(f"localhost\n{CLUSTER}")
    status, output = playbook(tmp_path / "hosts", name, "--limit=localhost", *WRONG_IMAGES)
    assert (status != 0, "images_list" in output) == (stops, stops), output


def test_a_later_play_finds_the_address_of_a_monitoring_host_outside_slurm(play, tmp_path):
    walled = snapshot("nv1")
    walled.services["firewalld"] = Unit(active=True, enabled=True)
    (tmp_path / "nv1.test.json").write_text(json.dumps(walled.to_json()))
    role = {"role": "gpuready.cluster.monitoring", "when": False}  # for monitoring_group_hosts
    decide = yaml.safe_load((ROOT / "roles/monitoring/tasks/admit.yml").read_text())[0]
    say = {
        "ansible.builtin.debug": {"msg": "{{ inventory_hostname }} admits {{ monitoring_admission.scraper }}"},
        "when": "monitoring_admission.applies",
    }
    later = [
        {"hosts": "monitoring", "gather_facts": False, "tasks": [{"stand_in": {}}]},
        {"hosts": "slurm_compute", "gather_facts": False, "roles": [role], "tasks": [decide, say]},
    ]
    status, output = play(f"{CLUSTER}[monitoring]\ndesk.test\n", "slurm_*", ["monitoring"], [], later_plays=later)
    assert (status, output.count(" admits ")) == (0, 1), output
    assert f"nv1.test admits {snapshot('desk').network.default_address}" in output
