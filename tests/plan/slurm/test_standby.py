"""Two hosts in slurm_control."""

import json
import os
import time

import pytest

from gpuready.common import slurm_text
from gpuready.common.errors import InputError
from gpuready.common.snapshot import Path, Slurm
from gpuready.inventory.state import State
from gpuready.node.slurm import heartbeat
from gpuready.node.slurm.upgrade import UpgradePreview
from gpuready.plan.accounting import accounting_role
from gpuready.plan.backup import backup_role
from gpuready.plan.cluster import evidence, inventory_checks, planner
from gpuready.plan.model import MUNGE_KEY, SLURM_CONF, SlurmConfig
from gpuready.plan.slurm import health_role, slurm_packages
from gpuready.plan.update import update_role, upgrade
from tests.builders import host
from tests.plan.slurm.written import slurm_files
from tests.role_files import role_files

SHARED = {"StateSaveLocation": "/nas/slurm"}
DROP_IN = "/etc/systemd/system/slurmctld.service.d/gpuready.conf"
GROUPS = {"slurm_control": ["ctl", "ctl2"], "slurm_compute": ["nv1"]}


@pytest.fixture
def state(tmp_path):
    return State(tmp_path / ".gpuready")


def pair(names=("ctl", "ctl2"), **given):
    given = {"slurm_conf": SHARED, **given}
    hosts = [*(host(name, ["slurm_control"], gpus=0, **given) for name in names), host("nv1", **given)]
    for member in hosts:
        member.controllers = list(names)
        member.seen.paths = {"/nas/slurm": Path(False), "/nas": Path(True, shared=True)}
    return hosts


def running(hosts, state, standby_answers=True):
    """Give these hosts the config of a pair that has been set up."""
    planned = planner.plan(pair(), state)
    state.store_records(planned.records)
    for member in hosts:
        member.setup.texts[SLURM_CONF] = planned.slurm.files["slurm.conf"]
        member.setup.digests[MUNGE_KEY] = "one key"
        member.seen.slurm = Slurm(controllers={"ctl": True, "ctl2": standby_answers})
    return hosts


def test_both_run_slurmctld_on_one_config_and_nodes_know_both(state):
    primary, standby, node = hosts = pair()
    cluster = planner.plan(hosts, state)
    addresses = [cluster.records[name].address for name in ("ctl", "ctl2")]
    first, second = slurm_files(primary, cluster), slurm_files(standby, cluster)
    assert "SlurmctldHost=ctl({})\nSlurmctldHost=ctl2({})\n".format(*addresses) in first[SLURM_CONF]["content"]
    for path in (SLURM_CONF, "/etc/slurm/gres.conf", "/etc/slurm/cgroup.conf"):
        assert first[path]["content"] == second[path]["content"]
    assert all("RequiresMountsFor=/nas/slurm\n" in files[DROP_IN]["content"] for files in (first, second))
    assert "{}:6817,{}:6817".format(*addresses) in slurm_files(node, cluster)["/etc/gpuready/slurmd.env"]["content"]
    assert slurm_packages.wanted(standby) == slurm_packages.wanted(primary)
    assert f"{addresses[1]}:6817" in cluster.connections["nv1"]
    assert evidence.probe_request(standby)["paths"] == ["/nas", "/nas/slurm"]


def test_the_database_and_the_backups_are_the_primarys_alone(state):
    hosts = pair()
    cluster = planner.plan(hosts, state)
    assert [accounting_role.plan(member, cluster).applies for member in hosts] == [True, False, False]
    assert [backup_role.plan(member, cluster).installs for member in hosts] == [True, False, False]


def test_sacctmgr_gets_a_line_for_each_controller(state):
    hosts = pair()
    cluster = planner.plan(hosts, state)
    lines = accounting_role.plan(hosts[0], cluster).request.client_conf.splitlines()
    controllers = [line for line in lines if line.lower().startswith("slurmctldhost")]
    assert controllers == [f"SlurmctldHost={name}({cluster.records[name].address})" for name in ("ctl", "ctl2")]


@pytest.mark.parametrize(
    "given", [{"profiles_account": "lab"}, {"accounting_enabled": True, "accounting_require": "account"}]
)
def test_the_standby_has_the_primarys_rules_for_jobs(state, given):
    primary, standby, _ = hosts = pair(**given)
    cluster, path = planner.plan(hosts, state), "/etc/slurm/job_submit.lua"
    theirs = {
        **slurm_files(primary, cluster),
        **role_files("accounting", accounting_plan=accounting_role.plan(primary, cluster)),
    }
    assert slurm_files(standby, cluster)[path]["content"] == theirs[path]["content"]


@pytest.mark.parametrize(
    "paths", [{"/nas/slurm": Path(False), "/nas": Path(True)}, {"/nas/slurm": Path(True), "/nas": Path(True)}, {}]
)
@pytest.mark.parametrize("index", [0, 1])
def test_state_on_a_local_disk_or_a_hung_mount_is_refused(state, paths, index):
    hosts = pair()
    hosts[index].seen.paths = paths
    with pytest.raises(InputError, match=f"{hosts[index].name}: two controllers need StateSaveLocation on storage"):
        planner.plan(hosts, state)


def test_a_mount_that_a_role_is_about_to_make_is_judged_after_it(state):
    hosts = pair(shared_storage_mounts=[{"path": "/nas", "source": "nas.test:/slurm"}])
    for member in hosts:
        member.seen.paths = {"/nas/slurm": Path(False), "/nas": Path(False)}
    assert planner.plan(hosts, state).waiting
    with pytest.raises(InputError, match="two controllers need"):
        planner.plan(hosts, state, final=True)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"shared_storage_server": "ctl", "shared_storage_exports": ["/nas"]}, "on the disk of ctl"),
        ({"slurm_conf": {**SHARED, "SlurmctldHost": "vip"}}, "Take it out of slurm_conf"),
    ],
)
def test_an_inventory_that_cannot_fail_over_is_refused(given, cause):
    assert inventory_checks.check_cluster(pair(), GROUPS) == []
    with pytest.raises(InputError, match=cause):
        inventory_checks.check_cluster(pair(**given), GROUPS)


def test_the_two_cannot_change_places(state):
    with pytest.raises(InputError, match="ctl is the primary controller"):
        planner.plan(running(pair(("ctl2", "ctl")), state), state)


def test_a_standby_leaves_only_once_it_is_stopped(state):
    with pytest.raises(InputError, match="ctl2 would leave"):
        planner.plan(running(pair(("ctl",)), state), state)
    assert planner.plan(running(pair(("ctl",)), state, standby_answers=False), state).standby is None


def test_a_running_standby_is_never_left_with_an_old_config(state):
    def plan(answers, **options):
        hosts = running(pair(slurm_conf={**SHARED, **options}), state, answers)
        hosts[1].snapshot = None
        return planner.plan(hosts, state)

    assert plan(True).standby == "ctl2"
    assert any("ctl2 will lack the new slurm.conf" in warning for warning in plan(False, MinJobAge=600).warnings)
    with pytest.raises(InputError, match="ctl2 would take over with the old"):
        plan(True, MinJobAge=600)


def test_a_standby_of_another_release_is_not_started(state):
    hosts = pair()
    hosts[0].setup.slurm_version = "25.05.1"
    with pytest.raises(InputError, match="another release of Slurm"):
        planner.plan(hosts, state)


def test_updates_take_both_and_never_at_once():
    primary, standby, _ = hosts = pair(update_slurm_version="25.05")
    preview = UpgradePreview(version="24.11.5", target="25.05.1", changes=["slurmctld"])
    config = SlurmConfig({"slurm.conf": ""}, {}, "", True)
    assert "Add ctl2 to --limit" in upgrade.problems(hosts, {"ctl": preview}, config)["ctl"][0]
    assert upgrade.problems(hosts, {"ctl": preview, "ctl2": preview}, config) == {"ctl": [], "ctl2": []}
    for member in (primary, standby):
        member.groups.append("slurm_compute")
    assert update_role.group_of(primary) != update_role.group_of(standby)


def test_a_ping_names_each_controller():
    said = "Slurmctld(primary) at ctl is DOWN\nSlurmctld(backup) at ctl2 is UP\n"
    assert list(slurm_text.pinged_controllers(said).items()) == [("ctl", False), ("ctl2", True)]


def test_a_copy_of_the_state_is_not_taken_for_the_shared_one(tmp_path):
    assert not heartbeat.is_visible(str(tmp_path), 0)
    (tmp_path / "heartbeat").touch()
    assert heartbeat.is_visible(str(tmp_path), 0)
    os.utime(tmp_path / "heartbeat", (0, time.time() - 600))
    assert not heartbeat.is_visible(str(tmp_path), 0)


def test_a_standby_that_also_runs_jobs_never_reboots_itself(state):
    hosts = pair(gpuready_allow_reboot=True)
    hosts[1].groups.append("slurm_compute")
    planned = planner.plan(hosts, state)
    assert [json.loads(health_role.plan(node, planned).config)["max_reboots"] for node in hosts[1:]] == [0, 2]
