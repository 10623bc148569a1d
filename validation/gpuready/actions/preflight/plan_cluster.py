"""Judge all hosts' snapshots, and decide what concerns them all. Runs once and writes nothing."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from gpuready.actions import packed_plan
from gpuready.actions.base import FACT, Result
from gpuready.actions.power import PowerAction
from gpuready.common.errors import GpureadyError, InputError
from gpuready.inventory import state, variables
from gpuready.plan.cluster import inventory_checks, planner, standalone
from gpuready.plan.model import Cluster
from gpuready.plan.software import pyxis_role

_OUR_KEYS = ("cluster", "standalone", "faults", "waiting", "plans_slurm", "names_programs", "slurm_build", "evidence")


class PlanCluster(PowerAction):
    needs_connection = False

    def act(self, **arguments: Any) -> Result:
        final, before = arguments.get("final", False), variables.plain(self.task_vars.get("preflight_result", {}))
        if final and (before["final"] or (not before["waiting"] and before["evidence"] == self._evidence())):
            # Not all of `before`: Ansible has added its `warnings` to it, and would print them again.
            return {**{key: value for key, value in before.items() if key in _OUR_KEYS}, "final": True}
        cluster = self._plan_cluster(final) if self.concerns_the_cluster() else None
        faults = dict(cluster.faults) if cluster else {}
        alone: dict[str, Cluster | None] = dict.fromkeys(self.standalone_names())
        for name in alone:
            try:
                alone[name] = self._plan_standalone(name, final)
            except GpureadyError as error:  # it stops that host only
                faults[name] = str(error)
        return {
            "cluster": packed_plan.pack(cluster),
            "standalone": {name: packed_plan.pack(plan) for name, plan in alone.items()},
            "faults": faults,
            "waiting": any(plan.waiting for plan in (cluster, *alone.values()) if plan),
            "plans_slurm": bool(cluster and "slurm" not in cluster.refused),
            "names_programs": bool(cluster and cluster.programs),
            "slurm_build": cluster.slurm_build if cluster else "",
            "final": final,
            "evidence": self._evidence(),
        }

    def _plan_cluster(self, final: bool) -> Cluster:
        hosts = [self.host(raw) for raw in self.everyone()]
        groups = self.task_vars["groups"]
        if not self.scope.everything:  # to learn which of the other roles the inventory's settings would stop
            inventory_checks.check_cluster(hosts, variables.plain(groups), self.scope)
        controller = next(host for host in hosts if host.control)
        inventory = self._inventory_of(controller.name)
        stored = state.locate(controller.settings["gpuready_state_dir"], *inventory)
        if stored is None:
            raise InputError("The inventory is not a file or a folder, so set gpuready_state_dir.")
        planned = planner.plan(
            hosts,
            stored,
            final=final and not self.checking,
            inventory_folder=state.inventory_folder(*inventory),
            follow_up_play=variables.JOINING in groups and controller.snapshot is None,
            scope=self.scope,
        )
        if not final and self.scope.includes("pyxis") and "pyxis" not in planned.refused:
            for note in pyxis_role.notes(hosts):
                self.say(note)
        for warning in planned.warnings:
            self.warn(warning)
        return planned

    def _plan_standalone(self, name: str, final: bool) -> Cluster:
        """With no inventory file, as for localhost, the playbook's folder stands in for the inventory's."""
        host = self.host(self.variables_of(self.inventory.get_host(name)))
        host.standalone = True  # though a role of the cluster may be the one that asks for the final plan
        folder = state.inventory_folder(*self._inventory_of(name)) or Path(self.task_vars["playbook_dir"])
        stored = state.in_folder(folder, host.settings["gpuready_state_dir"])
        return standalone.plan(host, stored, final and not self.checking, folder, self.scope)

    def _inventory_of(self, name: str) -> tuple[list[str], str | None]:
        """Return the inventory's sources, and the file that defines this host."""
        sources = variables.plain(self.task_vars.get("ansible_inventory_sources", []))
        return sources, variables.plain(self.task_vars["hostvars"][name].get("inventory_file"))

    def _evidence(self) -> str:
        digest = hashlib.sha256()
        for name in self.task_vars["ansible_play_hosts" if self.concerns_the_cluster() else "ansible_play_batch"]:
            digest.update(self.task_vars["hostvars"][name]["ansible_facts"][FACT].encode())
        return digest.hexdigest()
