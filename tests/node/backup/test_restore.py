"""A backup goes onto a bare controller, and replaces nothing that has outlived the loss."""

import os
import struct
import time
from dataclasses import replace

import pytest

from gpuready.common.errors import HostError, InputError
from gpuready.common.records import KeptPartition
from gpuready.inventory.state import State
from gpuready.node.backup import archive, restore, saved_partitions, state_folder, take
from gpuready.node.managed import HEADER
from gpuready.node.users.accounts import LEDGER
from gpuready.plan.backup import restore as restore_plan
from gpuready.plan.cluster import planner
from gpuready.plan.model import RECORDS_COPY
from gpuready.services.health import store as health_store
from gpuready.services.health.model import MEMORY, SPARE_MEMORY
from tests.builders import cluster_hosts
from tests.node.backup.conftest import CONFIG, DUMP, KEY, STATE, queue
from tests.plan.slurm.job_safety.test_takeover import again, lines
from tests.services.health.test_decision import Story, logged


@pytest.fixture
def begun(bare, backup):
    restore.put_back_files(bare, backup)
    return bare


def test_the_keys_and_the_sites_files_return_and_ours_are_left_to_the_roles(bare, backup):
    bare.put("etc/munge/munge.key", "the package's own")
    restore.put_back_files(bare, backup)
    assert bare.path("etc/munge/munge.key").read_bytes() == KEY
    modes = {path: bare.path(path).stat().st_mode & 0o777 for path in ("opt/jwt.key", "etc/slurm/site/prolog")}
    assert modes == {"opt/jwt.key": 0o600, "etc/slurm/site/prolog": 0o750}
    assert bare.names("etc/slurm") == ["site", "slurm.conf"]
    assert bare.path(restore.FOLDER).stat().st_mode & 0o777 == 0o700
    assert bare.path(restore.UNFINISHED).exists()


def test_a_controller_that_has_its_config_keeps_it(bare, backup):
    bare.put("etc/slurm/slurm.conf", f"{HEADER}newer")
    restore.put_back_files(bare, backup)
    assert bare.read("etc/slurm/slurm.conf").endswith("newer")
    assert bare.path("etc/slurm/site/prolog").exists()


def test_the_queue_returns_with_its_scripts_and_later_job_ids(begun, controller):
    restore.put_back_state(begun, "", ["main"])
    old, new = (host.path(f"{STATE}/job_state").read_bytes() for host in (controller, begun))
    last_id = state_folder.header_of(new).last_job_id
    assert last_id >= 100_009
    assert new == queue(last_id, state_folder.header_of(old).written_at)
    assert begun.read(f"{STATE}/hash.8/job.8/script").endswith("train")
    assert "stays" in restore.put_back_state(begun, "", ["main"])  # as in the run after an interrupted one


def test_ids_skip_more_for_an_older_backup_and_never_pass_maxjobid(backup):
    manifest = archive.verify(backup)
    assert restore._last_id_after_a_restore(replace(manifest, taken_at=int(time.time()) - 86400)) >= 186_409
    assert restore._last_id_after_a_restore(replace(manifest, max_job_id=9999)) == 5004


def test_a_newer_queue_stays_whatever_has_started_since(begun):
    begun.put(f"{STATE}/job_state", queue(30, 1))
    restore.put_back_state(begun, "job 29 would be killed", ["main"])
    assert begun.path(f"{STATE}/job_state").read_bytes() == queue(30, 1)


def test_the_empty_queue_of_a_fresh_start_is_not_taken_for_a_newer_one(begun):
    begun.put(f"{STATE}/job_state", queue(1, int(time.time())))
    with pytest.raises(InputError, match="fewer jobs than the backup's"):
        restore.put_back_state(begun, "", ["main"])


def test_with_no_queue_a_refusal_holds(begun):
    with pytest.raises(InputError, match="job 29 would be killed"):
        restore.put_back_state(begun, "job 29 would be killed", ["main"])
    assert not begun.path(STATE).exists()


def test_shared_state_is_not_written_under_its_missing_mount(controller, bare):
    controller.share_state()
    restore.put_back_files(bare, take.take(controller, CONFIG))
    with pytest.raises(InputError, match="Mount it"):
        restore.put_back_state(bare, "", ["main"])
    bare.share_state()
    assert "is back" in restore.put_back_state(bare, "", ["main"])


def test_half_a_load_of_the_database_is_repeated_and_a_whole_one_is_not(begun):
    begun.put("fail", "")
    with pytest.raises(HostError, match="cannot load"):
        restore.load_database(begun)
    begun.path("fail").unlink()
    assert restore.load_database(begun) == "The database acct is back."
    assert begun.read("loaded") == DUMP.strip()
    assert "stays" in restore.load_database(begun)


def test_a_database_that_is_there_stays(begun):
    begun.put("databases", "mysql\nacct\n")
    restore.load_database(begun)
    assert not begun.path("loaded").exists()


@pytest.mark.parametrize("made", ["NULL", "", str(2**32)])
def test_a_database_that_was_made_after_the_backup_is_not_taken_for_the_survivor(begun, made):
    begun.put("databases", "mysql\nacct\n")
    begun.put("made", made)
    with pytest.raises(InputError, match="mariadb-admin drop acct"):
        restore.load_database(begun)


@pytest.mark.parametrize(("server", "expected"), [("ctl", {"/home": ["/home/ada/run"]}), ("nv1", {})])
def test_the_jobs_directories_that_the_controller_served_are_needed(backup, server, expected):
    controller = cluster_hosts(shared_storage_server=server, shared_storage_exports=["/home", "/sw"])[0]
    assert restore_plan.work_on_the_controller(archive.verify(backup), controller) == expected


def test_a_node_that_was_drained_after_the_backup_is_drained_again(bare):
    story = Story()
    story.run(logged("a"))
    health_store.save_state(bare, story.memory)
    restore.doubt_health_drain([str(bare.path(path)) for path in (MEMORY, SPARE_MEMORY)])
    story.memory = health_store.load_state(bare)
    story.slurm("IDLE", "")
    story.runs(2, logged("a"))
    assert story.view.drained


def test_a_job_whose_steps_only_wait_for_the_controller_is_not_at_work(bare):
    processes = {
        10: ("slurmstepd: [7.batch]", 1, "S"),
        11: ("python", 10, "R"),
        20: ("slurmstepd: [8.batch]", 1, "S"),
        21: ("slurm_script", 20, "Z"),
        22: ("slurmstepd: [8.extern]", 1, "S"),
        23: ("sleep", 22, "S"),
        30: ("slurmstepd: [9.0]", 1, "S"),
        31: ("sleep", 30, "S"),
    }
    for pid, (command, parent, state) in processes.items():
        bare.put(f"proc/{pid}/cmdline", command)
        bare.put(f"proc/{pid}/comm", command.partition(":")[0])
        bare.put(f"proc/{pid}/status", f"State:\t{state} (any)\nPPid:\t{parent}\n")
    bare.put("proc/11/environ", b"OLD_SLURM_JOB_PARTITION=x\0SLURM_JOB_PARTITION=urgent\0A=\xff\0")
    assert restore.jobs_at_work(bare) == {"7": "urgent", "9": ""}


def test_the_state_is_touched_as_its_owner_and_root_returns(tmp_path):
    if os.geteuid():
        pytest.skip("needs root")
    os.chown(tmp_path, 64030, 64030)
    with state_folder.as_owner_of(tmp_path):
        assert (os.geteuid(), os.getegid()) == (64030, 64030)
    assert (os.geteuid(), os.getegid()) == (0, 0)


def test_the_users_ids_return(controller, bare):
    for path in (LEDGER, RECORDS_COPY):
        controller.put(path, "the ids")
    restore.put_back_files(bare, take.take(controller, CONFIG))
    assert [bare.read(path) for path in (LEDGER, RECORDS_COPY)] == ["the ids"] * 2


def test_a_partition_made_with_scontrol_is_in_slurm_conf_before_slurmctld_starts(controller, bare, tmp_path):
    state = State(tmp_path / ".gpuready")
    first = planner.plan(cluster_hosts(), state)
    controller.put("etc/slurm/slurm.conf", first.slurm.files["slurm.conf"])
    shown = "PartitionName=main Nodes=nv1\nPartitionName=urgent QoS=N/A MaxTime=01:00:00 Nodes=nv2 TotalCPUs=2\n"
    controller.put("partitions", shown)
    restore.put_back_files(bare, take.take(controller, CONFIG))
    hosts = again(first)
    hosts[0].setup.texts.update({path: bare.read(path) for path in restore_plan.evidence(hosts[0])["texts"]})
    planned = planner.plan(hosts, state)
    line = "PartitionName=urgent Nodes=nv2 MaxTime=01:00:00  # made with scontrol"
    assert lines(planned, "PartitionName=") == [*lines(first, "PartitionName="), line]
    state.store_records(planned.records)
    assert lines(planner.plan(again(planned), state), "PartitionName=urgent") == [line]


def test_so_is_one_that_a_run_has_recorded_since_the_backup(tmp_path):
    state = State(tmp_path / ".gpuready")
    first = planner.plan(cluster_hosts(), state)
    kept = replace(first.records["ctl"].kept, partitions={"urgent": KeptPartition(["nv2"], {}, True)})
    state.store_records({**first.records, "ctl": replace(first.records["ctl"], kept=kept)})
    state.store_munge_key(KEY)
    hosts = again(first)
    hosts[0].setup.texts[restore.PARTITIONS] = "{}"
    assert restore_plan.planned_partitions(hosts[0], planner.plan(hosts, state)) == ["main", "urgent"]


def packed(text):
    return struct.pack(">I", len(text) + 1) + text.encode() + b"\0" if text else bytes(4)


def part_state(numbers="8I7H", more_texts=0):
    """As slurmctld packs it: each partition has a number, its name, more numbers, and texts that end with its nodes."""
    limits = struct.pack(f">{numbers}", 0, 2**32 - 1, 2**32 - 2, *[1] * (sum(map(int, numbers[::2])) - 3))
    rest = b"".join(map(packed, ["", "ml", "", "", "", "", "", "", "nv[1-2]", *[""] * more_texts]))
    records = (bytes(4) + packed(name) + limits + rest for name in ("main", "urgent", "empty"))
    return packed("PROTOCOL_VERSION") + struct.pack(">HQ", 10752, 1) + b"".join(records)


@pytest.mark.parametrize("layout", [("6I8H", 0), ("7I8H", 0), ("8I7H", 0), ("8I7H", 1)], ids=str)
def test_the_saved_partitions_are_read_in_each_releases_layout(layout):
    assert saved_partitions.names(part_state(*layout)) == ["main", "urgent", "empty"]
    with pytest.raises(HostError, match="cannot be read"):
        saved_partitions.names(part_state(*layout)[:-7])


@pytest.mark.parametrize("of_the_job", ["urgent", "urgent,main"])
def test_a_newer_queue_with_a_job_in_a_partition_that_would_not_return_is_not_started(begun, of_the_job):
    begun.put(f"{STATE}/job_state", queue(30, 1) + packed(of_the_job))
    begun.put(f"{STATE}/part_state", part_state())
    with pytest.raises(InputError, match="has jobs in urgent, which"):
        restore.put_back_state(begun, "", ["main"])
    assert "stays" in restore.put_back_state(begun, "", ["main", "urgent"])
