"""What the steps that keep jobs alive share. They run on the controller."""

from __future__ import annotations

from dataclasses import replace

from gpuready.actions.slurm import SlurmAction
from gpuready.common import remote, slurm_text
from gpuready.node.slurm import queue_reader
from gpuready.node.slurm.queue_reader import LiveSlurm
from gpuready.plan.slurm import job_safety
from gpuready.plan.slurm.job_safety import layout, saved_state
from gpuready.plan.slurm.job_safety.change import Change

_SECONDS = 400


class GuardAction(SlurmAction):
    def live_slurm(self) -> LiveSlurm:
        includes = slurm_text.include_names(self.cluster().slurm.files["slurm.conf"])
        return self.ask_host(remote.call(queue_reader.live_slurm, includes), "Reading the queue", _SECONDS)

    def harm_of_the_plan(self, live: LiveSlurm, awaited_nodes: frozenset[str] = frozenset()) -> list[str]:
        """Jobs that run on `awaited_nodes` will have ended by the time that the plan is applied."""
        planned = slurm_text.with_includes(self.cluster().slurm.files["slurm.conf"], live.view.includes.get)
        if live.queue and awaited_nodes:
            jobs = [job for job in live.queue.jobs if awaited_nodes.isdisjoint(job.nodes)]
            live = LiveSlurm(live.view, replace(live.queue, jobs=jobs))
        return harm(live, planned, self.cluster().moved_devices)


def harm(live: LiveSlurm, slurm_conf: str, moved_devices: dict[str, list[str]]) -> list[str]:
    """Say what it would do to jobs if slurmctld read this config now."""
    before = layout.running(live.view)
    after = layout.of_conf(slurm_conf, before)
    if live.queue:
        found = saved_state.problems_of_a_running_controller(live.view, live.queue)
        return found + job_safety.problems(Change(before, after, live.queue, moved_devices))
    if not (live.view.saved and live.view.saved.has_jobs):
        return []
    return [
        f"{cause}, which could end jobs. The controller has some saved, and cannot be asked about them "
        f"({live.view.error}). Start it with the config that it has, and run again."
        for cause in job_safety.possible_causes(before, after, moved_devices)
    ]
