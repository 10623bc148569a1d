"""Slurm as this machine sees it: its config files, and the controller's word on this node."""

from __future__ import annotations

import contextlib
import os
import re
import time

from gpuready.common import slurm_text
from gpuready.common.snapshot import Slurm, Unit, node_text
from gpuready.probe import system
from gpuready.probe.machine import Machine, Output, Unreadable
from gpuready.probe.slurm import allocations
from gpuready.probe.slurm.config_files import read
from gpuready.probe.slurm.processes import in_container, own_steps, running_jobs, running_steps, sessions

OPTIONS_NOTE = "scontrol show config"  # in Machine.notes, so that the controller's part need not ask again
CONFIG_TEXT_NOTE = "the text of scontrol show config"
_SETTINGS = (
    "clustername",
    "proctracktype",
    "taskplugin",
    "switchtype",
    "slurm_conf",
    "slurm_version",
    "slurmuser",
    "authtype",
    "plugindir",
    "hash_val",
    "debugflags",
    "slurmdparameters",
    "slurmctldparameters",
    "propagateresourcelimits",
    "propagateresourcelimitsexcept",
    "prologflags",
    "selecttypeparameters",
)
_REFUSAL = re.compile(r"authenticat|credential|munge|Zero Bytes|Unexpected message|protocol version", re.IGNORECASE)
_NOT_SHOWN = re.compile(r"not found|Invalid node name|permission denied", re.IGNORECASE)  # the last: PrivateData


def describe(machine: Machine, host: str, known_as: str | None = None) -> Slurm | None:
    """The health check gives the name that the node is `known_as`.

    Then no list of nodes or jobs is fetched, as those grow with the cluster, and the clients' version and plugins are
    not read.
    """
    programs = system.process_names(machine)
    ours = any(name == "slurmd" and not in_container(machine, pid) for pid, name in programs.items())
    state = Slurm(slurmd_running=ours, running_steps=running_steps(machine, programs))
    state.sessions = sessions(machine, programs)
    state.running_jobs = running_jobs(machine, programs)
    if machine.live and not state.slurmd_running and machine.optional("/proc/1/comm") is None:  # hidepid
        state.slurmd_running = system.services(machine).get("slurmd", Unit()).active
    if "SLURM_JOB_ID" in os.environ and "SLURMD_NODENAME" in os.environ:
        host, state.own_steps = os.environ["SLURMD_NODENAME"], own_steps(machine, programs)
        # A job that cannot see its own slurmstepd has a PID namespace, and it took a slurmd to start it.
        state.slurmd_running |= "slurmstepd" not in programs.values() and bool(machine.which("scontrol"))
    if not state.slurmd_running and not (machine.live and machine.which("scontrol")):
        return None
    if not known_as:
        version = re.search(r"\d\d\.\d\d\S*", machine.run("scontrol", "--version").stdout)
        state.version = version[0] if version else None
    _ask(machine, state)
    if not state.controller_error and known_as:
        state.node = {"nodename": known_as}
    elif not state.controller_error:
        _try_plugins(machine, state)
        _show_node(machine, state, host)
    if not known_as and "slurmctld" in programs.values() and "Alloc" not in state.config.get("prologflags", "Alloc"):
        with contextlib.suppress(Unreadable):
            state.jobs_with_idle_nodes = allocations.jobs_with_idle_nodes(machine)
    read(machine, state, state.node["nodename"] if state.node else host)
    return state


def _ask(machine: Machine, state: Slurm) -> None:
    ping = machine.run("scontrol", "ping")
    state.controllers = slurm_text.pinged_controllers(ping.stdout)
    if not re.search(r" is UP", ping.stdout) and not _there_after_all(machine):
        said = ping.stdout.strip().splitlines()[:1] or ping.stderr.strip().splitlines()[-1:]
        state.controller_error = said[0] if said else ping.complaint()
        state.refused = bool(_REFUSAL.search(ping.stderr))
        return
    shown = _show_config(machine, state)
    if shown.status and "Configuration data" not in shown.stdout:  # it ends with a ping, which may fail alone
        state.controller_error = shown.complaint()
        state.refused = bool(_REFUSAL.search(shown.stderr))
        return
    settings = slurm_text.shown_config(shown.stdout)
    if "Configuration data" in shown.stdout:
        machine.notes[OPTIONS_NOTE] = settings
        machine.notes[CONFIG_TEXT_NOTE] = shown.stdout
    state.config = {key: settings[key] for key in _SETTINGS if key in settings}


def _try_plugins(machine: Machine, state: Slurm) -> None:
    if machine.which("srun"):  # it loads the SPANK plugins to list their options
        usage = machine.run("srun", "--help")
        state.pyxis = "--container-image" in usage.stdout
        state.plugin_error = usage.complaint() if usage.status else None


def _there_after_all(machine: Machine) -> bool:
    """A ping says DOWN, and no more, when the keys or SlurmUser's UIDs differ. A live controller answers at once."""
    try:
        shown = machine.run("scontrol", "show", "config", at_most=2)
    except Unreadable:
        return False
    return "Configuration data" in shown.stdout or bool(_REFUSAL.search(shown.stderr))


def _show(machine: Machine, *what: str, **variables: str) -> Output:
    usual = machine.environment
    machine.environment = {**usual, **variables}
    try:
        return machine.run("scontrol", "show", *what)
    finally:
        machine.environment = usual


def _show_config(machine: Machine, state: Slurm) -> Output:
    """The answer is dated by the controller, to the second, so it compares the two clocks too."""
    before = time.time()
    shown = _show(machine, "config", SLURM_TIME_FORMAT="%s")
    if dated := re.search(r"^Configuration data as of (\d+)$", shown.stdout, re.MULTILINE):
        state.clock_ahead = [round(before - int(dated[1]) - 1, 2), round(time.time() - int(dated[1]), 2)]
    return shown


def _show_node(machine: Machine, state: Slurm, host: str) -> None:
    def show(name: str) -> Output:
        return _show(machine, "node", name, SCONTROL_ALL="1")  # --all: also if its partitions are hidden

    shown = show(host)
    if "NodeName=" not in shown.stdout:  # Slurm may know this machine by another name
        aliases = machine.run("scontrol", "show", "aliases", host).stdout.split()
        shown = show(aliases[0]) if aliases else shown
    if "NodeName=" in shown.stdout:
        state.node = node_text.parse_node(shown.stdout)
    elif shown.status and not _NOT_SHOWN.search(shown.stdout + shown.stderr):
        state.controller_error = shown.complaint()
        state.refused = bool(_REFUSAL.search(shown.stderr))
