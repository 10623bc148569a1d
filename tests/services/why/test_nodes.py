"""What befell a job's nodes, the list of failed jobs, and the answer that a job's script asks for."""

import json
import os
import pwd
import subprocess
import sys
import threading
import types

import pytest

from gpuready.cli import why_command
from gpuready.cli.main import main
from gpuready.services.gpu_faults import records
from gpuready.services.why import in_script, recent
from tests.conftest import ROOT
from tests.services.why import logs
from tests.services.why.mock_slurm import stamp
from tests.services.why.test_files import WAITING, dump
from tests.services.why.test_jobs import BUG

CRASH = logs.traceback("RuntimeError: CUDA error: unspecified launch failure", 3) + logs.torchrun(3, 1)
HUNG = logs.nccl_start() + "".join(map(logs.watchdog, range(4)))


def xid(code, node="b", job="7"):
    return records.line(node, job, f"NVRM: Xid (PCI:0000:1b:00): {code}, pid=9, name=python, words") + "\n"


@pytest.mark.parametrize(
    ("log", "found"),
    [
        (CRASH + xid(119), ("gpu_hardware", "b", 3)),
        (CRASH + xid(94), ("gpu_hardware", "b", 3)),
        (CRASH + xid(31, "b") + xid(79, "a"), ("gpu_hardware", "a", None)),
        (HUNG + xid(79), ("gpu_hardware", "b", None)),
        (CRASH + xid(31), ("user_code", "b", 3)),
        (CRASH + xid(109), ("unknown", "b", 3)),
        (BUG + xid(79), ("user_code", "b", 3)),
    ],
)
def test_a_gpu_fault_in_the_output(slurm, why, why_logs, log, found):
    slurm.show("FAILED")
    slurm.write(log)
    for answer in why(7), why_logs(log):
        assert answer["found"] == found
        assert any("Xid" in line for line in answer["evidence"])


@pytest.mark.parametrize(("job", "cause"), [("7", "gpu_hardware"), ("6", "unknown")])
@pytest.mark.parametrize("in_output", [True, False])
def test_only_the_jobs_own_gpu_fault_counts(slurm, why, monkeypatch, job, cause, in_output):
    monkeypatch.setattr(pwd, "getpwnam", lambda _: types.SimpleNamespace(pw_dir=str(slurm.folder)))
    slurm.show("FAILED")
    slurm.write(CRASH + (xid(79, job=job) if in_output else ""))
    # Ids are used again, so a record from before the job is another job's.
    slurm.write(xid(79, job=job), records.path("", job, "b"), seconds_ago=9000 if in_output else 0)
    assert why(7)["found"] == (cause, "b", 3)


@pytest.mark.parametrize("tool", ["sinfo", "sacctmgr"])
@pytest.mark.parametrize(
    ("state", "log", "outage", "found", "shown"),
    [
        ("FAILED", HUNG, ("b", 60, "drained", "gpuready health: lost (gpu.pci)"), ("gpu_hardware", "b", None), True),
        ("FAILED", HUNG, ("b", 60, "DOWN*", "Not responding"), ("node_failure", "b", None), True),
        ("NODE_FAIL", "", ("b", 60, "down", "fan"), ("node_failure", "b", None), True),
        ("FAILED", HUNG, ("b", 60, "draining", "new GPU driver"), ("hang", None, None), True),
        ("FAILED", BUG, ("a", 60, "drained", "Xid 79"), ("user_code", "b", 3), True),
        ("FAILED", HUNG, ("b", 9000, "drained", "Xid 79"), ("hang", None, None), False),
        ("FAILED", HUNG, ("b", 60, "idle", "Xid 79"), ("hang", None, None), False),
        ("FAILED", HUNG, ("c", 60, "drained", "Xid 79"), ("hang", None, None), False),
    ],
)
def test_a_node_that_slurm_took_out_of_service(slurm, why, tool, state, log, outage, found, shown):
    slurm.show(state)
    slurm.write(log)
    node, seconds_ago, node_state, reason = outage
    slurm.printed[tool] = f"{node}|{stamp(seconds_ago)}|{node_state}|{reason}\n"
    answer = why(7)
    assert (answer["found"], reason in answer["text"]) == (found, shown)


@pytest.mark.parametrize(("job", "log", "rank"), [(7, "", 2), (8, logs.watchdog(0), None)])
def test_dumps_in_the_cache_have_their_jobs_id(slurm, why, monkeypatch, job, log, rank):
    monkeypatch.setenv("XDG_CACHE_HOME", str(slurm.folder / ".cache"))
    slurm.show("TIMEOUT")
    slurm.write(log)
    for each in range(4):
        slurm.write(dump(5) if each == 2 else WAITING, f".cache/torch/job_{job}_trace_rank_{each}")
    assert why(7)["rank"] == rank


@pytest.fixture
def week(slurm):
    """Jobs of two users meet a broken GPU on b. On a, one user's jobs have bugs."""
    jobs = [("u", "FAILED", "a,b", CRASH + xid(79, job="1")), ("v", "NODE_FAIL", "b", "")]
    jobs += [("u", "FAILED", "a", logs.traceback("KeyError: 1"))] * 3 + [("u", "FAILED", "c", "")]
    jobs += [("w", "COMPLETED", "a,c", "")] * 4 + [("w", "CANCELLED by 5", "a", ""), ("w", "RUNNING", "b", "")]
    for number, (user, state, nodes, log) in enumerate(jobs, 1):
        slurm.account(state, str(number), JobIDRaw=str(number), User=user, NodeList=nodes)
        slurm.write(log, f"slurm-{number}.out")
    return slurm


def test_a_node_that_fails_several_users_jobs_stands_out(week, capsys):
    assert main(["why", "--failed", "--json", "-"]) == 0
    printed = capsys.readouterr()
    summary = json.loads(printed.out)
    assert summary["causes"] == {"user_code": 3, "gpu_hardware": 1, "node_failure": 1, "unknown": 1}
    rows = [(row["node"], row["failed"], row["stands_out"]) for row in summary["nodes"]]
    assert rows == [("b", ["1", "2"], True), ("c", ["6"], False)]
    assert printed.err.startswith("6 of 11 jobs failed in the last 7 days. Slurm shows you those of 3 users.")
    assert printed.err in (ROOT / "docs/how-to/why-a-job-failed.md").read_text()


def test_no_node_stands_out_where_all_fail_alike(slurm, capsys):
    for number, (user, node) in enumerate(["ua", "va", "ub", "vb"], 1):
        slurm.account("FAILED", str(number), User=user, NodeList=node)
    assert main(["why", "--failed", "1"]) == 0
    assert "stands out" not in capsys.readouterr().out


def test_the_list_says_what_it_had_no_time_for(week, capsys, monkeypatch):
    monkeypatch.setattr(recent, "_SECONDS_FOR_OUTPUT", 0)
    assert main(["why", "--failed"]) == 0
    assert "the output of the oldest 6" in capsys.readouterr().out


def test_the_list_needs_accounting(slurm, capsys):
    assert main(["why", "--failed"]) == 1
    assert "needs Slurm's accounting" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments", ["--failed 0", "7 --failed", "--stacks 7 --log a", "--ending 7 --json -", "7 --status 1"]
)
def test_wrong_usage(slurm, arguments):
    slurm.show("FAILED")
    assert main(["why", *arguments.split()]) == 2


def test_our_own_step_is_not_the_jobs_failure(slurm, why):
    slurm.account("COMPLETED")
    slurm.account("FAILED", "7.1", ExitCode="0:9", JobName="gpuready-why")
    assert why(7)["cause"] == "none"


@pytest.mark.parametrize(
    ("log", "status", "first_line"),
    [
        (BUG, 1, "job 7: user_code, rank 3 on b"),
        (logs.ECHOES + logs.torchrun(3, -9) + logs.OOM_KILL, 1, "job 7: host_oom, rank 3 on b"),
        (logs.steps(), 137, "job 7: host_oom"),
        (logs.steps(), 3, "job 7: unknown"),
        (logs.steps(), 0, "job 7: none"),
    ],
)
def test_the_ending_of_a_script_does_not_change_a_later_answer(slurm, why_logs, capsys, log, status, first_line):
    slurm.show("RUNNING")
    slurm.write(log)
    assert main(["why", "--ending", "7", "--status", str(status)]) == 0
    ending = capsys.readouterr().out
    assert ending.splitlines()[1] == f"gpuready why: {first_line}"
    assert why_logs(log + ending) == why_logs(log)


def test_the_ending_removes_only_old_files_that_are_named_after_a_job(slurm, monkeypatch):
    monkeypatch.setenv("HOME", str(slurm.folder))
    old = [".cache/torch/job_3_trace_rank_0", records.path("", "3", "b")]
    others = [".cache/torch/job_3_trace_rank_0.kept", ".cache/torch/comm_lib_trace_rank_0", "job_3_trace_rank_0"]
    for name in old + others:
        slurm.write("", name, seconds_ago=31 * 86400)
    slurm.write("", young := ".cache/torch/job_4_trace_rank_0", seconds_ago=29 * 86400)
    slurm.show("RUNNING")
    assert main(["why", "--ending", "7"]) == 0
    assert [name for name in [*old, *others, young] if not os.path.exists(slurm.folder / name)] == old


def test_the_ending_is_that_of_the_arrays_own_task(slurm, capsys):
    slurm.show("FAILED", ids="JobId=9 ArrayJobId=7 ArrayTaskId=1", out="other.out")
    slurm.show("RUNNING", ids="JobId=7 ArrayJobId=7 ArrayTaskId=2")
    slurm.write(BUG)
    assert main(["why", "--ending", "7"]) == 0
    assert "job 7_2: user_code" in capsys.readouterr().out


def test_with_no_slurm_the_ending_reads_its_own_output_and_survives_a_full_disk(tmp_path):
    (tmp_path / "job.out").write_text(BUG)
    for name in ("scontrol", "sacct", "sinfo", "sacctmgr"):
        (tmp_path / name).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / name).chmod(0o755)
    for path in tmp_path / "job.out", "/dev/full":
        with open(path, "a") as output:
            command = ["env", f"PATH={tmp_path}", sys.executable, "-m", "gpuready", "why", "--ending", "7"]
            subprocess.run(command, stdout=output, check=True)
    assert "gpuready why: job 7: user_code, rank 3 on b" in (tmp_path / "job.out").read_text()


@pytest.mark.parametrize("option", ["--stacks", "--ending"])
def test_a_script_is_never_failed_or_held_up(slurm, capsys, monkeypatch, option):
    assert main(["why", option, "no-id"]) == 0
    assert "is not a job's id" in capsys.readouterr().out
    released = threading.Event()
    for name in ("look", "ending"):
        monkeypatch.setattr(in_script, name, lambda *_: released.wait())
    for name in ("_STACKS_SECONDS", "_ENDING_SECONDS"):
        monkeypatch.setattr(why_command, name, 0.1)
    assert main(["why", option, "7"]) == 0
    released.set()
    assert "within 0.1 s" in capsys.readouterr().out
