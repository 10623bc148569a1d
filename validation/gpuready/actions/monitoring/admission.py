"""Decide whether this host's firewall is to change for a monitoring host that is outside Slurm."""

from __future__ import annotations

import json
from typing import Any

from gpuready.actions.base import FACT, Action, Result
from gpuready.common import serde
from gpuready.common.snapshot import Snapshot
from gpuready.plan.model import Host
from gpuready.plan.monitoring import admission, monitoring_role


class PlanAdmission(Action):
    needs_connection = False

    def act(self, **arguments: Any) -> Result:
        host, planned = self.host(), admission.Admission(applies=False)
        if admission.concerns(host) and "preflight_result" in self.task_vars:
            server = next(map(self._server, monitoring_role.servers(host)), None)
            planned = admission.plan(host, self.cluster(), server)
        result: Result = serde.dump(planned)
        return result

    def _server(self, name: str) -> Host:
        """It was probed in an earlier play, if it is within --limit."""
        raw = self.variables_of(self.inventory.get_host(name))
        server, stored = self.host(raw), raw.get("ansible_facts", {}).get(FACT)
        if stored and not server.snapshot and self.inventory.get_hosts(name, ignore_restrictions=True):
            server.snapshot = Snapshot.from_json(json.loads(stored))
        return server
