"""The part of Slurm's Prolog that keeps a job off a node whose GPU has failed since the last health check.

It reads only the PCI bus and the kernel's ring buffer, and asks Slurm nothing unless they show a fault. It drains by
the health check's own rules, so the cap holds, and the health check later reboots and resumes the node.
"""

from __future__ import annotations

import os
import re
import time
from dataclasses import replace

from gpuready.common.errors import GpureadyError
from gpuready.probe.machine import Machine, Unreadable
from gpuready.probe.slurm import allocations
from gpuready.services.health import deadline, decision, history, journal, observation, program, store
from gpuready.services.health.model import HealthConfig, HealthObservation, Limits

REQUEUE = 75  # the Prolog fails for this status alone, so no crash or timeout of ours can drain a node
_JUST_STARTED = re.compile(r"[0-4]:\d\d")  # minutes and seconds, as squeue writes them


def main(root: str = "/", limits: Limits | None = None) -> int:
    os.chdir("/")
    os.environ["PATH"] = program.PATH
    machine, allowed = Machine(root), limits or Limits()
    job = os.environ.get("SLURM_JOB_ID", "")
    try:
        config = store.config(machine)
        config.node = os.environ.get("SLURMD_NODENAME", config.node)
        if config.only_reports or not _faults(machine, config, allowed).faults:
            return 0
        # The health check's own run may hold the lock for its whole time.
        return REQUEUE if deadline.within(2 * allowed.run, lambda: _keeps_off(root, config, allowed, job)) else 0
    except (GpureadyError, OSError) as error:
        journal.log(machine, f"job {job} starts unchecked: {error}", problem=True)
        return 1


def _faults(machine: Machine, config: HealthConfig, limits: Limits) -> HealthObservation:
    """Leave out the logged errors that an admin's resume has settled, or each job would wait for a second look."""
    seen = observation.take_without_tools(str(machine.root), config.node, limits, limits.look_before_job)
    if seen.faults:
        state = decision.observe(store.load_state(machine), seen, program.run_context(machine, starting=False))
        seen = replace(seen, faults=decision.unpardoned_faults(state, seen))
    return seen


def _keeps_off(root: str, config: HealthConfig, limits: Limits, job: str) -> bool:
    machine = deadline.DeadlineMachine(root, limits, 2 * limits.run - 2)
    if not deadline.take_run(machine, patience=limits.run):
        raise Unreadable("a run of the health check is stuck")
    state = store.load_state(machine)
    for pause in (0, limits.second_observation_after):
        time.sleep(pause)
        seen = _faults(machine, config, limits)
        state = decision.observe(state, seen, program.run_context(machine, starting=False))
        if not seen.faults:
            return False
        if not decision.wants_second_observation(state, seen):
            break
    # The job that is starting has the node, and so there is no reboot to decide on.
    note, state = program.act(machine, replace(config, max_reboots=0), state, seen, starting=False)
    store.save_state(machine, state)
    if not (state.drain and state.drain.landed):
        journal.log(machine, f"job {job} starts in spite of a fault: {note}", problem=True)
        return False
    requeues = _requeue(machine, job)
    outcome = f"job {job} is requeued" if requeues else f"job {job} cannot be requeued, and starts"
    history.add(machine, [outcome])
    journal.log(machine, f"{outcome}; {note}", problem=True)
    return requeues


def _requeue(machine: Machine, job: str) -> bool:
    """Say whether the job waits again. If a failed Prolog were left to do this, Slurm would hold or cancel the job.

    Without PrologFlags=Alloc, the Prolog runs at a job's first step on the node, when the job may have work to lose.
    The id of an array's last task also names the whole array, so a task goes by its name, such as 7_3.
    """
    rows = allocations.squeue(machine, f"--jobs={job}", "--Format=JobID,JobArrayID:40,BatchFlag,Requeue,TimeUsed")
    for number, name, batch, requeue, used in rows:
        if number == job and batch != "0" and requeue != "0" and _JUST_STARTED.fullmatch(used):
            whole_job = name.partition("+")[0]  # Slurm requeues no single part of a heterogeneous job
            return not machine.run("scontrol", "requeue", whole_job).status
    return False
