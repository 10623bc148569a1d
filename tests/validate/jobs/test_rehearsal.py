"""The rehearsal's programs, as a job script carries them, under real limits and on real directories."""

import os
import resource
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from gpuready.checks.job.rehearsal import STEPS
from gpuready.checks.model import Run
from gpuready.common import causes
from gpuready.node.slurm import job_agent
from gpuready.validate.jobs import logs, script
from gpuready.validate.jobs.programs import opener, peers, rank, rehearsal


def failed_steps(tmp_path, before=":", python=sys.executable):
    argv, variables = script.direct_command(python, "rehearsal.py")
    variables["GPUREADY_PROGRAM"] += "\nrehearse(); rehearse_on_the_host()"
    command = ["bash", "-c", f'{before}; exec "$@"', "bash", *argv]
    run = Run("no-gpu", ["n"])
    logs.read_into(run, subprocess.check_output(command, env=variables, cwd=tmp_path, text=True))
    outcomes = {record["step"]: record["error"] for record in run.reported("step") if "error" in record}
    assert outcomes.keys() >= STEPS.keys() - {"bind", "cache", "container", "keep"}
    assert outcomes.keys() <= STEPS.keys()
    outcomes.pop("batches")  # this machine's /dev/shm may well be small
    return {step: error for step, error in outcomes.items() if error}


def test_a_sound_machine_fails_no_step_and_nothing_is_left(tmp_path, python39):
    assert failed_steps(tmp_path, f"export TRITON_CACHE_DIR={tmp_path}/not/yet", python39) == {}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("before", "step", "error"),
    [
        ("ulimit -v 8000000", "address-space", "Cannot allocate memory"),
        ("ulimit -d 500000", "allocate", "Cannot allocate memory"),
        ("ulimit -t 1800", "run-long", "the limit is 1800 seconds"),
        ("ulimit -f 100", "write", "File too large"),
        ("ulimit -f 100", "share", "File too large"),
        ("ulimit -f 1000000", "large-file", "the limit is 1024000000 bytes"),
        ("ulimit -v 400000", "threads", "can't start new thread"),
        (f"mkdir {'x' * 90}; export TMPDIR=$PWD/{'x' * 90}", "socket", "path too long"),
        ("export LOCAL_SCRATCH=/proc/self/fdinfo", "write", ""),
        ("export HOME=$PWD TRITON_CACHE_DIR=/proc/triton", "cache", "No such file"),
    ],
)
def test_a_step_fails_with_the_systems_error(tmp_path, before, step, error):
    assert error in failed_steps(tmp_path, before)[step]


@pytest.mark.parametrize(
    ("said", "fails"),
    [
        ("", False),
        ("FATAL: container creation failed: mount source /data doesn't exist", True),
        ("FATAL: singularity image is not in an allowed configured path", False),
    ],
)
def test_an_installed_runtime_must_start_a_container_unless_the_site_forbids_ours(tmp_path, said, fails):
    runtime = tmp_path / "apptainer"
    runtime.write_text(f'#!/bin/sh\n[ "$1" = exec ] && [ -n "{said}" ] || exit 0\necho "{said}" >&2; exit 255\n')
    runtime.chmod(0o755)
    assert failed_steps(tmp_path, f"export PATH={tmp_path}:/usr/bin:/bin") == ({"container": said} if fails else {})


@pytest.mark.parametrize(
    ("binds", "failed"), [("/usr,/etc:/e:ro", {}), ("/usr,/old:/e", {"bind": "/old does not exist"})]
)
def test_what_a_site_binds_into_every_container_must_exist(tmp_path, binds, failed):
    (tmp_path / "apptainer").symlink_to("/bin/true")
    assert failed_steps(tmp_path, f"export PATH={tmp_path}:/usr/bin:/bin APPTAINER_BIND={binds}") == failed


@pytest.mark.parametrize(("user", "meant"), [("ada", True), ("bob", False)])
def test_a_directory_with_the_users_name_is_tried_whoever_owns_it(tmp_path, monkeypatch, user, meant):
    (tmp_path / "ada").mkdir()
    monkeypatch.setenv("USER", user)
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    assert rehearsal.is_meant_for_this_user(f"{tmp_path}/ada/") == meant


@pytest.mark.parametrize(("cleaned", "errors"), [(False, ["", ""]), (True, ["No such file or directory", ""])])
def test_a_file_that_is_deleted_under_a_job_is_missed(capfd, cleaned, errors):
    before = set(Path("/tmp").glob("gpuready.*"))
    with rehearsal.files_kept_meanwhile():
        (made,) = (path for path in set(Path("/tmp").glob("gpuready.*")) - before if path.is_file())
        if cleaned:
            made.unlink()
    run = Run("no-gpu", ["n"])
    logs.read_into(run, capfd.readouterr().out)
    assert [record["error"] for record in run.reported("step") if "error" in record] == errors
    assert not made.exists()


def test_an_account_with_no_home_is_not_owed_a_cache(tmp_path):
    assert failed_steps(tmp_path, "export HOME=/nonexistent XDG_CACHE_HOME=/proc/.cache") == {}


@pytest.mark.parametrize("name", ["opener.py", "survey.py"])
def test_the_programs_that_rehearse_need_nothing_installed(name):
    text = script.direct_command("python3", name)[1]["GPUREADY_PROGRAM"]
    assert "def rehearse()" in text
    assert "from gpuready" not in text


@pytest.mark.parametrize(("largest", "lost"), [(10**6, None), (1000, 1100), (1500, 1900), (0, None)])
def test_only_a_link_that_passes_small_messages_and_drops_large_ones_is_named(monkeypatch, largest, lost):
    def serve():
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection, connection.makefile("rb") as messages:
                if len(messages.readline()) <= largest:
                    connection.sendall(b"\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        assert peers.size_that_is_lost({"name": "127.0.0.1", "port": listener.getsockname()[1]}) == lost
        listener.shutdown(socket.SHUT_RDWR)


def test_the_lead_tells_the_tasks_of_each_other_and_reports_their_losses(capsys):
    tasks = """
    a='{"node": "a", "full_name": "a.site"}' b='{"node": "b", "full_name": "b"}'
    echo "GPUREADY-PEER $a"; echo 'srun: a remark'; echo "GPUREADY-PEER $b"
    read -r told; [ "$told" = "[$a, $b]" ] || exit
    echo 'GPUREADY-PEER {"sender": "a.site", "lost": {"b": 1100}, "misnamed": {}, "closed": {}}'
    echo 'GPUREADY-PEER {"sender": "b", "lost": {}, "misnamed": {"a": "no such name"}, "closed": {"a": "late"}}'
    cat
    """
    assert peers.lead(2, ["sh", "-c", tasks]) == peers.MESSAGES_ARE_LOST
    run = Run("multi-node", ["a", "b"])
    logs.read_into(run, capsys.readouterr().out)
    assert run.records == [
        {"record": "tasks", "started": ["a", "b"], "lines": ["srun: a remark"]},
        {"record": "lost", "node": "b", "sender": "a", "size": 1100},
        {"record": "misnamed", "node": "a", "sender": "b", "full_name": "a.site", "error": "no such name"},
        {"record": "closed", "node": "a", "sender": "b", "error": "late"},
    ]


@pytest.mark.parametrize(("full_name", "error"), [("localhost", ""), ("127.0.0.2", "Connection refused")])
def test_a_peer_must_answer_at_its_full_name_too(monkeypatch, full_name, error):
    monkeypatch.setattr(peers, "arrives", lambda peer, size: True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        peer = {"name": "127.0.0.1", "full_name": full_name, "port": listener.getsockname()[1]}
        assert peers.full_name_error(peer) == error


@pytest.mark.parametrize(
    ("complaint", "closed", "named"),
    [
        ("libc10.so: cannot open shared object file: No such file or directory", "torch/lib/libc10.so", True),
        ("libc10.so: cannot open shared object file: No such file or directory", "torch/lib", True),
        ("No module named 'torch.lib'", "torch/lib", True),
        ("No module named 'torch'", "torch", True),
        ("libother.so: cannot open shared object file: No such file or directory", "torch/lib/libc10.so", False),
        ("ValueError: libc10.so", "torch/lib/libc10.so", False),
    ],
)
def test_what_is_said_to_be_missing_may_only_be_closed(tmp_path, monkeypatch, complaint, closed, named):
    packages = tmp_path / "lib/python3/site-packages"
    (packages / "torch/lib").mkdir(parents=True)
    (packages / "torch/lib/libc10.so").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(os, "access", lambda path, mode: path != str(packages / closed))  # root may read anything
    found = causes.diagnose(rank.describe(ImportError(complaint))["said"])
    assert bool(found and "chmod" in found.fix and found.line.startswith(f"{packages / closed} ")) == named


def test_a_module_system_that_only_returns_0_does_not_work(monkeypatch):
    monkeypatch.setenv("BASH_FUNC_module%%", "() { echo 'lua: module posix not found' >&2; }")
    assert opener.modules_that_fail(["gpu"]) == {"gpu": "lua: module posix not found"}


def test_shells_are_tried_with_a_python_that_has_no_memfd(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert opener.shell("-c", "echo broken; exit 1") == "broken"


def test_each_module_that_fails_is_named(monkeypatch):
    body = '() { shift; [[ $* != *bad* ]] || { echo broken; return 1; }; LOADEDMODULES="${*// /:}"; }'
    monkeypatch.setenv("BASH_FUNC_module%%", body)
    assert opener.modules_that_fail(["bad", "gpu"]) == {"bad": "broken"}


@pytest.fixture
def home(tmp_path, monkeypatch):
    account = type("Account", (), {"pw_uid": 1001, "pw_dir": str(tmp_path / "home")})
    monkeypatch.setattr(job_agent.pwd, "getpwuid", lambda uid: account)
    return tmp_path / "home"


def test_a_home_is_shared_if_it_holds_the_submit_hosts_mark(home):
    assert job_agent.whoami(None, ".mark", False).home.missing
    home.mkdir()
    assert not job_agent.whoami(None, ".mark", False).home.shared
    job_agent.whoami(None, ".mark", True)
    assert job_agent.whoami(None, ".mark", False).home.shared
    assert job_agent.whoami(str(home), ".mark", False).home is None


@pytest.mark.parametrize(
    ("srun", "failure"),
    [
        ("echo started", ""),
        ("echo 'srun: error: cli_filter plugin terminated with error' >&2; exit 1", ""),
        ("echo 'srun: error: Unable to allocate resources: Requested nodes are busy' >&2; exit 1", ""),
        ("echo 'srun: error: Unable to create step for job 7: PrologSlurmctld is still running' >&2; exit 1", ""),
        (
            "echo 'Unable to create step for job 7: Access denied' >&2; exit 1",
            "srun exited with status 1: Unable to create step for job 7: Access denied",
        ),
        ("echo 'Slurmd could not connect IO' >&2; exit 1", "srun exited with status 1: Slurmd could not connect IO"),
    ],
)
def test_srun_fails_only_on_a_node_that_it_was_given(simulate, monkeypatch, srun, failure):
    machine = simulate()
    machine.tool("srun", srun)
    machine.tool("squeue", "")
    monkeypatch.setattr(os, "umask", lambda mask: 0)
    assert job_agent.run_interactively("gpuready-1-", [[]], 30) == [failure]


@pytest.mark.parametrize(
    ("profile", "given"),
    [
        (
            "echo 12; read -r eaten; export SITE=yes SBATCH_GRES=gpu:8 SLURM_CONF=/other; ulimit -S -n 200",
            "yes  200 the script",
        ),
        ("exit", f"  {resource.getrlimit(resource.RLIMIT_NOFILE)[0]} the script"),
    ],
)
def test_a_job_is_submitted_with_what_a_login_gives(tmp_path, monkeypatch, profile, given):
    (tmp_path / ".bash_profile").write_text(profile)
    (tmp_path / "sbatch").write_text(
        '#!/bin/sh\necho "$SITE $SBATCH_GRES$SLURM_CONF $(ulimit -n) $(cat)" >~/given; echo 7\n'
    )
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    monkeypatch.setattr(os, "umask", lambda mask: 0)
    assert job_agent.submit([{"options": [], "script": "the script"}]) == [{"id": "7"}]
    assert (tmp_path / "given").read_text() == f"{given}\n"
