"""Each thing that a user's job does, done as the user and where the job does it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gpuready.checks.job import home
from gpuready.checks.model import (
    FAIL,
    MULTI_NODE,
    NO_GPU,
    PASS,
    SKIP,
    SMOKE,
    SURVEY,
    Finding,
    Node,
    Run,
    check,
    count,
    see,
)
from gpuready.checks.shared import failures, runs


@dataclass(frozen=True)
class Step:
    """One step of validate/jobs/programs/rehearsal.py."""

    what: str  # that a job cannot do
    fix: str
    needs: str = ""  # if this step has failed on the same path, that says it all


_LIMITS = "Jobs inherit limits from slurmd's unit and from the login node's limits.conf: see PropagateResourceLimits."
STEPS = {
    "write": Step("write a file there", "Free space there, mount it read-write, or correct its owner and mode."),
    "lock": Step("lock a file there", "Mount it with locks: flock for Lustre, and lockd for NFS 3.", "write"),
    "load-code": Step(
        "load code from there, as torch.compile does",
        "Mount it without noexec, or give jobs another TMPDIR and cache.",
        "write",
    ),
    "socket": Step("open its data loader's socket there", "Give jobs a short TMPDIR, on a local file system.", "write"),
    "cache": Step(
        "keep compiled kernels there",
        "Let users write and run code there, or name another directory.",
    ),
    "share": Step(
        "share memory with its data loader's workers",
        "Remove old files from /dev/shm, give it mode 1777, or make it larger: a container needs --shm-size.",
    ),
    "batches": Step(
        "keep a data loader's batches there",
        "Remove old files from /dev/shm, or make it larger: a container needs --shm-size.",
        "share",
    ),
    "keep": Step(
        "keep a file there while the user's other jobs end",
        "Have the Epilog, or whatever else cleans that directory, spare the files of users who still have a job.",
    ),
    "device": Step("use it", "Make it a character device with mode 0666 again, or reboot the node."),
    "worker": Step(
        "start a data loader's worker",
        f"It needs a new process, and a semaphore in /dev/shm. Check `ulimit -u`, pids.max and /dev/shm. {_LIMITS}",
    ),
    "threads": Step("start its threads", f"Raise `ulimit -u`, TasksMax or pids.max. {_LIMITS}", "address-space"),
    "address-space": Step(
        "reserve the address space that a GPU's runtime takes",
        f"Lift `ulimit -v`, and set VSizeFactor=0 in slurm.conf. {_LIMITS}",
    ),
    "allocate": Step(
        "allocate 1 GiB", f"Lift `ulimit -d`, and set vm.overcommit_memory to 0. {_LIMITS}", "address-space"
    ),
    "run-long": Step("compute for a day", f"Lift `ulimit -t`. {_LIMITS}"),
    "large-file": Step("write a large checkpoint", f"Lift `ulimit -f`. {_LIMITS}"),
    "terminal": Step(
        "have a terminal, as `srun --pty` asks", "Mount devpts on /dev/pts, and give /dev/ptmx mode 0666."
    ),
    "container": Step(
        "start a container",
        "Mend what the runtime names: most often a bind path in apptainer.conf, /dev/fuse or its session directory.",
    ),
    "bind": Step(
        "bind into its containers what that names",
        "Mount the path on the node, or take it out of the variable, which a file in /etc/profile.d most often sets.",
    ),
    "user-name": Step("find its user's name", "Make `getent passwd` know the user there: see SSSD or LDAP."),
    "localhost": Step(
        "connect to localhost", "Put 127.0.0.1 localhost in /etc/hosts, and let the firewall pass loopback."
    ),
}
_UNFINISHED = "the job hung or was ended at this step"
_SRUN_FIX = (
    "The node must call srun back. Check that it reaches srun's host on the ports of SrunPortRange, "
    "that each resolves the other's name, and that they have the same MTU."
)
_MTU_FIX = "Give both nodes' interfaces, and the switch ports between them, the same MTU. Test it with `ping -M do -s`."
_FULL_NAME_FIX = (
    "That is what `hostname -f` prints there. Make it resolve to the node on every other, in DNS or /etc/hosts, "
    "or take it out of the node's own /etc/hosts."
)
_Errors = dict[tuple[str, str], str]  # by step and subject; empty where the step succeeded


@check("job.rehearsal", level=SMOKE, jobs=(NO_GPU, SURVEY, MULTI_NODE), fix="Read the system's error in the finding.")
def rehearsal(node: Node) -> Iterator[Finding]:
    """A user's job must be able to start, write its files, run data loader workers and reach its peers."""
    on_host = _errors(node.runs_of(NO_GPU))
    inside = {trial.software.name: _errors(trial.runs_of(SURVEY)) for trial in node.trials if trial.software}
    taken = {step for errors in (on_host, *inside.values()) for step in errors}
    problems = [*home.problems(node), *_interactive(node), *_failed_steps(on_host, inside), *_between_nodes(node)]
    if problems:
        yield from problems
    elif taken:
        yield Finding(PASS, f"a job took {count(len(taken), 'step')} that training takes", evidence=home.notes(node))
    else:
        yield _why_no_steps(node)


def _why_no_steps(node: Node) -> Finding:
    surveys = [run for trial in node.trials for run in trial.runs_of(SURVEY)]
    if absent := runs.why_none_ran(node, surveys + node.runs_of(NO_GPU)):
        return absent
    if all(trial.facts("end") and not trial.facts("python") for trial in node.trials):
        return Finding(SKIP, "there is no Python to rehearse with")
    return see("env.starts", "the job reported nothing")


def _errors(own: list[Run]) -> _Errors:
    """A step is reported when it begins, and again with its outcome."""
    records = [record for run in own for record in run.reported("step")]
    return {(record["step"], record["subject"]): record.get("error", _UNFINISHED) for record in records}


def _failed_steps(on_host: _Errors, inside: dict[str, _Errors]) -> Iterator[Finding]:
    """What fails on the host is said once. What fails only in some environments is said with their names."""
    places: dict[tuple[str, str, str], list[str]] = {}
    for place, errors in [("", on_host), *inside.items()]:
        for (name, subject), error in errors.items():
            if error and not errors.get((STEPS[name].needs, subject)) and not (place and on_host.get((name, subject))):
                places.setdefault((name, subject, error), []).append(place)
    for (name, subject, error), where in places.items():
        step, within = STEPS[name], f" in {', '.join(where)}" if any(where) else ""
        yield Finding(FAIL, f"a job{within} cannot {step.what}: {error}", subject or None, fix=step.fix)


def _interactive(node: Node) -> Iterator[Finding]:
    if failure := node.measured.srun_failure:
        message = "sbatch starts a job here, but srun from the submit host does not"
        yield Finding(FAIL, message, None, [failure], failures.certain_fix([failure]) or _SRUN_FIX)


def _between_nodes(node: Node) -> Iterator[Finding]:
    name = node.slurm_view.get("nodename")
    for run in node.runs_of(MULTI_NODE):
        for tasks in run.reported("tasks"):
            if tasks["started"] and name not in tasks["started"]:
                message = "srun started no task here in a job across nodes"
                fix = failures.certain_fix(tasks["lines"]) or _SRUN_FIX
                yield Finding(FAIL, message, None, tasks["lines"], fix)
        if lost := [record for record in run.reported("lost") if record["node"] == name]:
            message = f"messages of {min(record['size'] for record in lost)} bytes do not reach it, and small ones do"
            evidence = [f"{record['size']} bytes from {record['sender']} were lost twice" for record in lost]
            yield Finding(FAIL, message, None, evidence, _MTU_FIX)
        if misnamed := [record for record in run.reported("misnamed") if record["node"] == name]:
            message = f"torchrun tells its peers to call it {misnamed[0]['full_name']}, and they cannot reach it so"
            evidence = [f"{record['sender']}: {record['error']}" for record in misnamed]
            yield Finding(FAIL, message, None, evidence, _FULL_NAME_FIX)
