"""Print the summary that ends site.yml."""

from __future__ import annotations

from typing import Any

from gpuready.actions import run_log
from gpuready.actions.base import Action, Result
from gpuready.inventory import variables
from gpuready.plan.cluster import summary
from gpuready.plan.model import Host

DOCUMENTATION = """
name: summary
short_description: Print the nodes and their GPUs, what changed, what is left, and the next command
description:
  - Run it once, after the roles. It connects to no host, and reads the snapshots that the roles have left.
options: {}
"""


class ActionModule(Action):
    needs_connection = False

    def act(self, **arguments: Any) -> Result:
        if "preflight_result" not in self.task_vars:  # --skip-tags or --start-at-task has left preflight out
            return {}
        invocation = summary.Invocation(
            inventories=variables.plain(self.task_vars["ansible_inventory_sources"]),
            checking=self.checking,
            tags=variables.plain(self.task_vars["ansible_run_tags"]),
            skipped_tags=variables.plain(self.task_vars["ansible_skip_tags"]),
        )
        hosts = [self._member(name) for name in self.member_names()]
        self.say("\n".join(summary.lines(hosts, self.cluster(), run_log.take(), invocation)))
        return {}

    def _member(self, name: str) -> Host:
        if name not in self.task_vars["ansible_play_hosts_all"]:  # of a host outside --limit, only the name is shown
            return Host(variables.plain(name), groups=[], settings={})
        return self.host(self.variables_of(self.inventory.get_host(name)))
