"""The site's own prologs and epilogs, and the runners that slurm.conf names to run them beside ours.

Slurm takes one TaskProlog and, before 24.05, one Prolog and one Epilog.
"""

from __future__ import annotations

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpuready.common import slurm_text
from gpuready.common.errors import InputError
from gpuready.common.snapshot.node_state import NodeState
from gpuready.inventory import hostlist
from gpuready.plan.elastic import power_nodes
from gpuready.plan.model import NAME, Cluster, Host, SlurmConfig, absent, conftext, file
from gpuready.plan.model.conftext import Options
from gpuready.plan.slurm import health_role, job_files

LIST = f"{job_files.HOOKS}/installed"  # so that a hook which leaves the inventory leaves the node
_OURS = (job_files.TASK_PROLOG, job_files.EPILOG, power_nodes.PROLOG)
_LARGEST_BYTES = 1 << 20
_PARSE_PYTHON = "import ast, sys; ast.parse(open(sys.argv[1], 'rb').read(), sys.argv[1])"


@dataclass(frozen=True)
class Stage:
    key: str  # in slurm_hooks
    option: str  # in slurm.conf
    by_root: bool

    @property
    def runner(self) -> str:
        return f"{job_files.HOOKS}/{self.key}"

    def given(self, host: Host) -> list[str]:
        return list((host.settings["slurm_hooks"] or {}).get(self.key) or [])

    def in_slurm_conf(self, controller: Host) -> list[str] | None:
        """Return the site's programs in the variable slurm_conf, or None if that drops the option."""
        options = {str(key).lower(): value for key, value in controller.settings["slurm_conf"].items()}
        value = options.get(self.option.lower(), [])
        if value is None:
            return None
        paths = [conftext.text(self.option, item) for item in (value if isinstance(value, list) else [value])]
        return [path for path in paths if path and path not in (*_OURS, self.runner)]


PROLOG, EPILOG, TASK_PROLOG, TASK_EPILOG = STAGES = (
    Stage("prolog", "Prolog", by_root=True),
    Stage("epilog", "Epilog", by_root=True),
    Stage("task_prolog", "TaskProlog", by_root=False),
    Stage("task_epilog", "TaskEpilog", by_root=False),
)
RUNNERS = tuple(stage.runner for stage in STAGES)


def with_runners(options: Options, hosts: list[Host]) -> Options:
    """Have slurm.conf name a runner wherever there is more than one program to run."""
    controller = next(host for host in hosts if host.control)
    lacking = _nodes_without_runners(controller, hosts)
    for stage in STAGES:
        has_files = any(stage.given(host) for host in hosts if host.compute)
        if has_files and (why := _obstacle(stage, controller, options, lacking)):
            raise InputError(f"slurm_hooks: {stage.key} cannot be used: {why}.")
        if has_files or (_needs_runner(stage, controller, hosts) and not lacking):
            options = _with_runner(options, stage)
    return options


def _with_runner(options: Options, stage: Stage) -> Options:
    """Where Slurm takes only an option's last line, a site's included file must keep its program."""
    names = [str(name).lower() for name in options]
    if "include" in names and stage.option.lower() not in names:
        items, place = list(options.items()), names.index("include")
        return dict([*items[:place], (stage.option, stage.runner), *items[place:]])
    return conftext.merge(options, {stage.option: stage.runner})


def _needs_runner(stage: Stage, controller: Host, hosts: list[Host]) -> bool:
    """Say so for a stage that has no file in slurm_hooks."""
    programs = stage.in_slurm_conf(controller)
    if programs is None or stage is TASK_EPILOG:
        return False
    if stage is PROLOG:
        return bool(health_role.options(hosts, controller) or (programs and any(host.elastic for host in hosts)))
    return bool(programs)


def _obstacle(stage: Stage, controller: Host, options: Options, lacking: list[str]) -> str | None:
    if stage.in_slurm_conf(controller) is None:
        return f"slurm_conf sets {stage.option} to null"
    if stage is TASK_PROLOG and "taskprolog" not in map(str.lower, options):
        return "on this Slurm release, a TaskProlog fails in Pyxis's containers"
    if lacking:
        return f"jobs would fail on {hostlist.fold(lacking)}, which this run does not reach. Run site.yml on all hosts"
    return None


def _nodes_without_runners(controller: Host, hosts: list[Host]) -> list[str]:
    """Slurm drains a node whose Prolog is missing, so the first runner waits for a run that reaches every node."""
    if not (controller.snapshot and controller.in_a_cluster):
        return []
    if any(runner in controller.slurm_conf for runner in RUNNERS):
        return []
    known = controller.seen.controller.nodes if controller.seen.controller else {}
    instances = [name for name, fields in known.items() if _is_instance(NodeState.from_fields(fields))]
    return [host.name for host in hosts if host.compute and not (host.snapshot or host.elastic)] + instances


def _is_instance(node: NodeState) -> bool:
    return node.cloud and not node.asleep


def _checks_nodes(options: dict[str, str]) -> bool:
    """A node that the Prolog drains is resumed by our health check alone."""
    return options.get("prolog") == PROLOG.runner and options.get("healthcheckprogram") == health_role.PROGRAM


def chained(controller: Host, options: dict[str, str]) -> dict[str, list[str]]:
    named = [stage for stage in STAGES if options.get(stage.option.lower()) == stage.runner]
    return {stage.option: stage.in_slurm_conf(controller) or [] for stage in named}


def warnings(hosts: list[Host], config: SlurmConfig, includes: dict[str, str]) -> list[str]:
    controller, found = next(host for host in hosts if host.control), []
    lacking = _nodes_without_runners(controller, hosts)
    if lacking and _needs_runner(PROLOG, controller, hosts):
        found.append(
            f"Nodes are not checked before each job until a run reaches {hostlist.fold(lacking)} too. "
            "An elastic node must be powered down for that."
        )
    for name, text in includes.items():
        for stage in STAGES:
            option = stage.option.lower()
            if option in slurm_text.conf_options(text) and config.options.get(option) in (*_OURS, *RUNNERS):
                found.append(f"{name} sets {stage.option}, which may replace ours. Move it to slurm_conf.")
    return found


@dataclass
class HostHooks:
    """Each stage has the site's programs, in their order. Those of root may be patterns."""

    prolog: list[str] = field(default_factory=list)
    epilog: list[str] = field(default_factory=list)
    task_prolog: list[str] = field(default_factory=list)
    task_epilog: list[str] = field(default_factory=list)
    checks_node: bool = False
    files: list[dict[str, Any]] = field(default_factory=list)


def plan(host: Host, cluster: Cluster) -> HostHooks:
    if not host.compute:
        return HostHooks()
    programs: dict[str, list[str]] = {}
    shipped: list[dict[str, Any]] = []
    for stage in STAGES:
        entries = [_entry(stage, given, Path(cluster.uploads[given].path)) for given in stage.given(host)]
        paths = [entry["path"] for entry in entries]
        if len(set(paths)) < len(paths):
            raise InputError(f"slurm_hooks: two files of {stage.key} have the same name.")
        programs[stage.key] = [*cluster.slurm.chained.get(stage.option, []), *paths]
        shipped += entries
    wanted = [entry["path"] for entry in shipped]
    before = [path for path in host.setup.texts.get(LIST, "").split() if path.startswith(f"{job_files.HOOKS}/")]
    dropped = absent(*(path for path in before if path not in wanted))
    listing = [file(LIST, "".join(f"{path}\n" for path in wanted), backup=False)] if wanted else absent(LIST)
    files = [*shipped, *dropped, *listing]
    return HostHooks(**programs, checks_node=_checks_nodes(cluster.slurm.options), files=files)


def _entry(stage: Stage, given: str, source: Path) -> dict[str, Any]:
    where, name = f"slurm_hooks: {given}", os.path.basename(given)
    if not NAME.fullmatch(name):
        raise InputError(f"{where}: the file's name may hold only letters, digits and ._+-.")
    if source.stat().st_size > _LARGEST_BYTES:
        raise InputError(f"{where} is larger than 1 MiB. Install it yourself, and name it in slurm_conf.")
    content = source.read_bytes()
    return {
        "path": f"{stage.runner}.d/{name}",
        "content_base64": base64.b64encode(content).decode(),
        "mode": "0700" if stage.by_root else "0755",
        "validate": _validation(_interpreter(where, content)),
        "backup": False,
    }


def _interpreter(where: str, content: bytes) -> str:
    first_line = content.partition(b"\n")[0].decode(errors="replace")
    if first_line.endswith("\r"):
        raise InputError(f"{where} has Windows line endings, so no node could run it.")
    words = first_line[2:].split() if first_line.startswith("#!") else []
    if not words or not words[0].startswith("/"):
        raise InputError(f"{where} must start with a line such as #!/bin/bash, with no byte order mark before it.")
    if os.path.basename(words[0]) != "env":
        return words[0]
    return next((word for word in words[1:] if not word.startswith("-") and "=" not in word), words[0])


def _validation(interpreter: str) -> list[str]:
    """Return a command that finds the interpreter on the node and has it parse the script, without running it."""
    name, search = os.path.basename(interpreter), ["env", "PATH=/usr/local/bin:/usr/bin:/bin"]
    if name == "bash":
        return [*search, interpreter, "-O", "extglob", "-n", "%s"]  # the script may turn that on itself
    if name in ("sh", "dash", "ksh", "zsh"):
        return [*search, interpreter, "-n", "%s"]
    if name.startswith("python"):
        return [*search, interpreter, "-I", "-c", _PARSE_PYTHON, "%s"]
    return [*search, "sh", "-c", 'command -v "$0" || { echo "$0 is not installed"; exit 1; }', interpreter]
