"""The backup role's files, and which backups may be restored."""

import hashlib
import json
from dataclasses import replace

import pytest

from gpuready.common.errors import InputError
from gpuready.common.snapshot import Slurm, Unit
from gpuready.common.snapshot.backups import CONFIG, STATUS
from gpuready.common.snapshot.controller import ControllerView
from gpuready.inventory.state import State
from gpuready.inventory.variables import RESTORING
from gpuready.node.backup.archive import Manifest
from gpuready.node.backup.restore import UNFINISHED
from gpuready.plan.backup import backup_role, restore
from gpuready.plan.cluster import planner
from gpuready.plan.model import MUNGE_KEY, SLURMD_DROP_IN
from tests.builders import cluster_hosts
from tests.role_files import role_files

KEY = b"k" * 128
MANIFEST = Manifest(
    cluster=cluster_hosts()[0].settings["slurm_cluster_name"],
    slurm_version="24.11.5",
    taken_at=0,
    state_dir="/var/lib/slurm/slurmctld",
    state_is_shared=False,
    last_job_id=9,
    max_job_id=99999,
    running={"7": ["nv1", "nv2"]},
    digests={f"files{MUNGE_KEY}": hashlib.sha256(KEY).hexdigest()},
)


@pytest.fixture
def state(tmp_path):
    return State(tmp_path / ".gpuready")


def written(hosts, state, index=0):
    planned = backup_role.plan(hosts[index], planner.plan(hosts, state))
    tasks = "remove" if planned.removes else "apply"
    return planned, role_files("backup", tasks, backup_plan=planned) if planned.installs or planned.removes else {}


def test_by_default_the_controller_alone_gets_a_timer_and_one_first_backup(state):
    hosts = cluster_hosts()
    planned, files = written(hosts, state)
    assert "OnCalendar=*-*-* 0,6,12,18:17:00" in files["/etc/systemd/system/gpuready-backup.timer"]["content"]
    assert json.loads(files[CONFIG]["content"])["keep"] == 8
    assert planned.takes_the_first
    hosts[0].setup.texts[STATUS] = '{"taken_at": 1}'
    assert not written(hosts, state)[0].takes_the_first
    assert written(hosts, state, 1)[1] == {}


def test_turning_it_off_removes_the_timer_once(state):
    hosts = cluster_hosts(backup_enabled=False)
    assert written(hosts, state)[1] == {}
    hosts[0].setup.digests[CONFIG] = "x"
    assert {entry["state"] for entry in written(hosts, state)[1].values()} == {"absent"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"backup_keep": 0}, "at least 1"),
        ({"backup_interval_hours": 0}, "from 1 to 24"),
        ({"backup_interval_hours": 25}, "from 1 to 24"),
        ({"backup_controller_dir": "backups"}, "absolute path"),
        ({"backup_controller_dir": "/etc/slurm/b"}, "outside /etc/slurm"),
        ({"backup_controller_dir": "/var/lib/slurm/slurmctld/b"}, "outside StateSaveLocation"),
    ],
)
def test_a_wrong_setting_stops_preflight(state, given, cause):
    with pytest.raises(InputError, match=cause):
        planner.plan(cluster_hosts(**given), state)


def test_the_newest_backup_of_this_cluster_is_chosen_unless_one_is_named(tmp_path):
    controller = cluster_hosts(slurm_cluster_name="lab")[0]
    with pytest.raises(InputError, match="There is no backup in"):
        restore.choose(controller, tmp_path / "missing")
    names = ["lab-20260101T000000Z.tar.gz", "lab-20260102T000000Z.tar.gz", "lab-2-20260103T000000Z.tar.gz"]
    for name in names:
        (tmp_path / name).touch()
    assert restore.choose(controller, tmp_path).name == names[1]
    controller.settings["restore_file"] = names[0]
    assert restore.choose(controller, tmp_path).name == names[0]
    controller.settings["restore_file"] = "none.tar.gz"
    with pytest.raises(InputError, match="restore_file"):
        restore.choose(controller, tmp_path)


@pytest.mark.parametrize(
    ("changed", "edit", "cause"),
    [
        ({}, None, None),
        ({"slurm_version": "24.11.9"}, None, None),
        ({"cluster": "other"}, None, "of the cluster other"),
        ({"digests": {f"files{MUNGE_KEY}": "0"}}, None, "another munge key"),
        ({"state_dir": "/srv/state"}, None, "Its StateSaveLocation is /srv/state"),
        ({"slurm_version": "25.05.1"}, None, "cannot be downgraded"),
        ({"slurm_version": "22.05.8"}, None, "cannot go straight"),
        ({}, lambda hosts: hosts[0].seen.services.update(slurmctld=Unit(True, True)), "slurmctld runs on ctl"),
        ({}, lambda hosts: vars(hosts[1]).update(snapshot=None, unreachable=True), "nv1 cannot be asked"),
    ],
)
def test_what_keeps_a_backup_from_being_restored(state, changed, edit, cause):
    state.store_munge_key(KEY)
    hosts = cluster_hosts()
    hosts[0].seen.services = {}
    if edit:
        edit(hosts)
    found = list(restore.problems(replace(MANIFEST, **changed), hosts, state))
    assert [cause in problem for problem in found] == ([True] if cause else [])


def test_with_no_stored_key_the_nodes_say_which_cluster_this_is(state):
    hosts = cluster_hosts()
    hosts[1].setup.digests.update({SLURMD_DROP_IN: "x", MUNGE_KEY: "another"})
    assert "another munge key" in next(restore.problems(MANIFEST, hosts, state))


@pytest.mark.parametrize(
    ("working", "abandoned", "refused"),
    [
        ({"nv1": ["7"], "nv2": ["7"], "amd1": []}, [], None),
        ({"nv1": ["7", "8"]}, [], "8"),  # it was waiting
        ({"nv1": ["7"], "amd1": ["12", "100"]}, [], "12,100"),
        ({"amd1": ["7"]}, [], "7"),  # it was requeued, and runs elsewhere
        ({"nv1": ["8", "12"]}, [8], "12"),
        ({"nv1": ["8"]}, [8], None),
    ],
)
def test_no_job_is_killed_unless_it_is_named(working, abandoned, refused):
    refusal = restore.refusal_for_jobs(MANIFEST, working, abandoned)
    assert refusal.endswith(f"restore_abandon_jobs={refused}.") if refused else refusal == ""


def test_a_job_is_called_gone_only_if_all_its_nodes_were_asked():
    assert restore.gone_since(MANIFEST, {"nv1": [], "nv2": []}) == ["7"]
    assert restore.gone_since(MANIFEST, {"nv1": [], "nv2": ["7"]}) == []
    assert restore.gone_since(MANIFEST, {"nv1": []}) == []


def test_only_the_restore_may_go_on_with_a_controller_that_lacks_its_queue(state):
    hosts = cluster_hosts()
    hosts[0].seen.controller = ControllerView(error="slurmctld is not running")
    hosts[1].seen.slurm = Slurm(running_jobs=["7"])
    with pytest.raises(InputError, match="lacks job 7"):
        planner.plan(hosts, state)
    hosts[0].setup.digests[UNFINISHED] = "x"
    with pytest.raises(InputError, match="a restore has stopped halfway"):
        planner.plan(hosts, state)
    hosts[0].groups.append(RESTORING)
    assert planner.plan(hosts, state).controller == "ctl"


@pytest.mark.parametrize(
    ("in_the_backup", "given", "refused"),
    [
        ({}, {}, True),
        ({"urgent": {}}, {}, False),
        ({}, {"slurm_partitions": [{"name": name, "groups": ["slurm_compute"]} for name in ("main", "urgent")]}, False),
        ({}, {"restore_abandon_jobs": [12]}, False),
    ],
)
def test_a_job_in_a_partition_that_would_not_return_stops_the_restore(state, in_the_backup, given, refused):
    manifest, jobs = replace(MANIFEST, partitions=in_the_backup), {"7": "main", "8": "", "12": "urgent"}
    found = restore.lost_partitions(manifest, cluster_hosts(**given)[0], state, jobs)
    assert ["urgent, without which slurmctld would kill job 12." in problem for problem in found] == [True] * refused


def test_a_restore_may_name_an_account_that_only_the_backups_database_has(state):
    hosts = cluster_hosts(accounting_enabled=True, accounting_users=[{"name": "ada", "accounts": ["byhand"]}])
    with pytest.raises(InputError, match="byhand"):
        planner.plan(hosts, state)
    hosts[0].groups.append(RESTORING)
    assert planner.plan(hosts, state).controller == "ctl"
