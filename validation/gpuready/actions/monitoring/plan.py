"""Decide what the monitoring role does on this host."""

from __future__ import annotations

from typing import Any

from gpuready.actions import packed_plan
from gpuready.actions.base import Result
from gpuready.actions.monitoring.base import MonitoringAction
from gpuready.common import serde
from gpuready.common.errors import HostError, InputError
from gpuready.common.records import Record
from gpuready.inventory import hostlist
from gpuready.plan.cluster import preflight
from gpuready.plan.model import Host
from gpuready.plan.monitoring import monitoring_role, programs
from gpuready.plan.monitoring import server as monitoring_server
from gpuready.plan.monitoring.collector import UNIT
from gpuready.plan.monitoring.login import WEB_CONFIG


class PlanMonitoring(MonitoringAction):
    def act(self, **arguments: Any) -> Result:
        host = self.host()
        cluster = self.cluster() if monitoring_role.is_member(host) else None
        if not cluster and (problems := preflight.system_problems(host)):
            raise InputError("\n".join(problems))
        services = monitoring_role.services(host, cluster)
        self._refuse_taken_ports(host, services)
        planned = monitoring_role.plan(host, cluster, self._targets(host) if monitoring_role.serves(host) else None)
        self._warn_of_a_server_left_out(host, planned)
        result: Result = serde.dump(planned)
        return result

    def _refuse_taken_ports(self, host: Host, services: list[programs.Service]) -> None:
        if ports := programs.unproven_ports(host, services):
            nothing: dict[str, list[str]] = {kind: [] for kind in ("packages", "texts", "digests", "tools")}
            seen = self.probe({"parts": [], "setup": {**nothing, "accounts": ["root"], "ports": ports}})
            if not seen.setup:
                raise HostError(f"Cannot tell which ports are in use: {seen.why_unreadable('setup')}")
            programs.refuse_taken_ports(host, services, seen.setup.listening)

    def _warn_of_a_server_left_out(self, host: Host, planned: monitoring_role.MonitoringPlan) -> None:
        for server in monitoring_role.servers(host):
            if self.inventory.get_hosts(server, ignore_restrictions=True):  # it is within --limit
                continue
            if planned.metrics.runs and not host.seen.unit(UNIT).enabled:
                self.warn(f"Prometheus learns of new nodes when {server} is in a run of the monitoring role too.")
            elif planned.asks_password and WEB_CONFIG not in host.setup.texts:
                self.warn(f"Prometheus gets the collectors' password when {server} is in a run of this role too.")

    def _targets(self, host: Host) -> list[monitoring_server.Target]:
        members = [self.host(raw) for raw in self.members()]
        present = host.setup.texts.get(monitoring_server.TARGETS, "")
        targets, unknown = monitoring_server.targets(members, self._records(members), present)
        if unknown:
            self.warn(f"{hostlist.fold(unknown)}: never probed, so not monitored for now.")
        return targets

    def _records(self, members: list[Host]) -> dict[str, Record]:
        """Take this run's, which a check run does not store, or with the whole cluster out of --limit the stored."""
        for member in members:
            if planned := self.task_vars["hostvars"][member.name].get("preflight_result", {}).get("cluster"):
                return packed_plan.unpack(planned).records
        state = self.state()
        return {member.name: record for member in members if (record := state.record(member.name))}
