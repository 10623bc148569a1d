"""What the collection's action plugins share: hosts, snapshots and the plan, as typed objects."""

from __future__ import annotations

import functools
import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ansible.utils.display import Display

from gpuready import probe
from gpuready.actions import known_files, packed_plan, preload, run_log
from gpuready.actions.ansible_adapter import AnsibleAdapter
from gpuready.actions.ansible_adapter import Result as Result
from gpuready.common import bundle, remote
from gpuready.common.errors import GpureadyError, HostError, InputError
from gpuready.common.snapshot import Snapshot
from gpuready.inventory import variables
from gpuready.inventory.state import State
from gpuready.node import file_survey
from gpuready.plan.cluster import evidence
from gpuready.plan.cluster.scope import CLUSTER_ROLES, HOST_ROLES, Scope, our_role
from gpuready.plan.model import Cluster, Host, absent
from gpuready.services.power.model import ELASTIC

FACT = "gpuready"
PROBE_SECONDS = 180
Returned = TypeVar("Returned")
_SLURM_GROUPS = (*variables.GROUPS, ELASTIC)

preload.for_workers()


class Action(AnsibleAdapter):
    """Subclasses write `act`, which gets the task's arguments. A GpureadyError fails the task."""

    def act(self, **arguments: Any) -> Result:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        return self.perform(self.act, self.task_arguments, task_vars)

    def perform(
        self, method: Callable[..., Result], arguments: Mapping[str, Any], task_vars: dict[str, Any] | None
    ) -> Result:
        super().run(None, task_vars)
        self.task_vars = task_vars or {}
        try:
            result = {"changed": False, **method(**variables.plain(arguments))}
        except GpureadyError as error:
            return {"failed": True, "msg": str(error)}
        finally:
            self.remove_remote_temporary_folder()
        if result["changed"] and self.role and not self.task_overrides_changed:
            run_log.note_change(self.role, self.task_vars["inventory_hostname"])
        return result

    @staticmethod
    def warn(message: str) -> None:
        Display().warning(message)
        run_log.note_warning(message)

    @staticmethod
    def say(message: str) -> None:
        Display().display(message)

    def probe(self, request: dict[str, Any]) -> Snapshot:
        return Snapshot.from_json(self.ask_host(remote.call(probe.snapshot_json, request), "The probe", PROBE_SECONDS))

    def probe_again(self, host: Host) -> Result:
        """Give `host` a new snapshot, and return the result that keeps it as a fact."""
        compute = set(self.task_vars["groups"].get("slurm_compute", []))
        in_play = [name for name in self.task_vars["ansible_play_hosts"] if name in compute]
        salt = secrets.token_hex(16)
        call = remote.call(file_survey.with_snapshot, evidence.probe_request(host, in_play), salt)
        survey = self.ask_host(call, "The probe", PROBE_SECONDS)
        host.snapshot = Snapshot.from_json(survey.snapshot)
        known_files.remember(self.connected_host, survey, salt)
        return {"ansible_facts": {FACT: json.dumps(host.snapshot.to_json())}}

    def module(self, name: str, /, **arguments: Any) -> Result:
        known_files.forget(self.connected_host)
        return super().module(name, **arguments)

    def other_action(self, name: str, /, **arguments: Any) -> Result:
        known_files.forget(self.connected_host)
        return super().other_action(name, **arguments)

    def write_files(self, entries: list[dict[str, Any]], **options: Any) -> Result:
        """Run the `files` module, unless the probe has seen that there is nothing to change and nothing pending."""
        notes = absent(options["pending_dir"]) if options.get("pending_dir") else []
        known = known_files.recall(self.connected_host)
        if known and known.agree_with([*entries, *notes]):
            return {"changed": False, "paths": [], "pending": [], "at": known.time_on_the_host(), "diff": []}
        result = super().module("gpuready.cluster.files", files=entries, index=file_survey.INDEX, **options)
        if result.get("changed") or result.get("failed"):
            known_files.forget(self.connected_host)
        return result

    def on_host(self, call: remote.RemoteCall[Returned], what: str, seconds: int) -> Returned:
        """Make the call on this task's host, in check mode too. `what` names it if no reply comes."""
        known_files.forget(self.connected_host)
        return self.ask_host(call, what, seconds)

    def ask_host(self, call: remote.RemoteCall[Returned], what: str, seconds: int) -> Returned:
        """Like `on_host`, for a call that changes no file."""
        Display().v(f"{self.task_vars['inventory_hostname']}: {call.name}")
        result = super().module("gpuready.cluster.run_program", program=bundle.program(call, seconds), seconds=seconds)
        try:
            return call.result(result.get("stdout", ""))
        except remote.NoReply:
            output = [str(result[key]).strip() for key in ("stderr", "msg", "module_stderr") if result.get(key)]
            raise HostError(f"{what} failed: {' '.join(output)}") from None

    def password(self, variable: str, state: State | None = None) -> str | None:
        """Return the variable's value or, if it is not set, a generated one. None: a check run has none yet."""
        if given := self.host().settings[variable]:
            return str(given)
        state = state or State(Path(self.cluster().state_dir))
        if not state.password(variable) and not self.checking:
            state.generate_password(variable)
        return state.password(variable)

    def command(self, *argv: str) -> str:
        """Run a program on the host. Return nothing if it succeeds, and else its complaint."""
        result = self.module("ansible.legacy.command", argv=argv, expand_argument_vars=False)
        said = result.get("stderr") or result.get("stdout") or result.get("msg")
        return f"`{' '.join(argv)}` failed: {said}" if result.get("failed") or result.get("rc") else ""

    def journal(self, *units: str) -> str:
        argv = ["journalctl", "--no-pager", "--output=cat", "--lines=20", *(f"--unit={unit}" for unit in units)]
        log = self.module("ansible.legacy.command", argv=argv).get("stdout")
        return f"The log of {' and '.join(units)} ends:\n{log}"

    def host(self, raw: Mapping[str, Any] | None = None) -> Host:
        """Return this task's host, or the one whose variables are given."""
        raw = self.task_vars if raw is None else raw
        name = variables.plain(raw["inventory_hostname"])
        groups = [*variables.plain(raw["group_names"]), "all"]
        host = Host(name, groups, variables.settings_for_roles(name, raw, self.templater(raw), self.scope.includes))
        host.controllers = variables.plain(self.task_vars["groups"].get(variables.CONTROL, []))
        host.standalone = self._stands_alone(groups)
        host.clusters_slurm = variables.plain(self.task_vars.get("preflight_result", {}).get("slurm_build", ""))
        # A fact cache may hold an old snapshot of a host that is not in this run.
        if name in self.task_vars["ansible_play_hosts"]:
            if stored := raw.get("ansible_facts", {}).get(FACT):
                host.snapshot = Snapshot.from_json(json.loads(stored))
        else:
            host.unreachable = name in self.task_vars["ansible_play_hosts_all"]
        return host

    @functools.cached_property
    def scope(self) -> Scope:
        return Scope.of_play(variables.plain(self.task_vars.get("ansible_role_names", [])))

    @property
    def role(self) -> str | None:
        """Return the role that this task serves, looking past the internal ones that it imports."""
        names = [self.task_vars.get("ansible_role_name", ""), *self.task_vars.get("ansible_parent_role_names", [])]
        return next((role for role in map(our_role, names) if role in (*HOST_ROLES, *CLUSTER_ROLES)), None)

    def _stands_alone(self, groups: list[str]) -> bool:
        return self.scope.has_host_role and self.role not in CLUSTER_ROLES and set(groups).isdisjoint(_SLURM_GROUPS)

    def standalone_names(self) -> list[str]:
        """Return the hosts of this batch that are in no slurm_* group, if the play has a role for such hosts."""
        if not self.scope.has_host_role:
            return []
        members = self._names_in_slurm_groups()
        return [name for name in variables.plain(self.task_vars["ansible_play_batch"]) if name not in members]

    def concerns_the_cluster(self) -> bool:
        """Say whether the play has a host of the cluster, or a role that needs one."""
        has_member = not self._names_in_slurm_groups().isdisjoint(self.task_vars["ansible_play_hosts_all"])
        return has_member or not self.scope.has_only_host_roles

    def _names_in_slurm_groups(self) -> set[str]:
        return {name for group in _SLURM_GROUPS for name in self.task_vars["groups"].get(group, [])}

    def members(self) -> Iterator[Mapping[str, Any]]:
        """Yield the variables of every host of the cluster, in or out of --limit."""
        for name in self.member_names():
            yield self.variables_of(self.inventory.get_host(name))

    def member_names(self) -> list[str]:
        groups = self.task_vars["groups"]
        names = dict.fromkeys(name for group in variables.GROUPS for name in groups.get(group, []))
        return [name for name in names if name not in groups.get(variables.LEAVING, [])]

    def cluster(self) -> Cluster:
        return self._cluster

    @functools.cached_property
    def _cluster(self) -> Cluster:
        plans, name = self.task_vars["preflight_result"], self.task_vars["inventory_hostname"]
        alone = self._stands_alone(variables.plain(self.task_vars["group_names"]))
        if not (packed := plans["standalone"].get(name) if alone else plans["cluster"]):
            raise InputError(f"{name} is in no slurm_* group, and nothing was planned for this role on it.")
        cluster = packed_plan.unpack(packed)
        if self.role in cluster.refused:
            raise InputError(cluster.refused[self.role])
        remaining = set(self.task_vars["ansible_play_hosts"])  # some may have failed since
        cluster.active = [name for name in cluster.active if name in remaining]
        return cluster
