"""Put a backup onto the controller. The slurm and accounting roles have a step each, at the moment that it needs."""

from __future__ import annotations

import time

from gpuready.actions.backup.base import BackupAction
from gpuready.actions.base import PROBE_SECONDS, Result
from gpuready.common import remote
from gpuready.common.errors import InputError
from gpuready.inventory import hostlist
from gpuready.node.backup import archive
from gpuready.node.backup import restore as on_node
from gpuready.plan.backup import restore
from gpuready.plan.model import Host
from gpuready.plan.slurm.job_safety.wording import listed
from gpuready.services.health.model import MEMORY, SPARE_MEMORY
from gpuready.services.power.model import ELASTIC


class Restore(BackupAction):
    def find_work(self) -> Result:
        return {"jobs": self.on_host(remote.call(on_node.working_jobs), "Listing the jobs", PROBE_SECONDS)}

    def judge(self) -> Result:
        hosts = [self.host(raw) for raw in self.members()]
        controller = next(host for host in hosts if host.control)
        if not controller.snapshot:
            raise InputError(f"The controller {controller.name} cannot be reached, or is left out by --limit.")
        self.node = controller  # whichever host Ansible has chosen to run this once
        path = restore.choose(controller, self.backup_dir())
        manifest, partitions = archive.verify(path), self._working(hosts)
        working = {node: list(jobs) for node, jobs in partitions.items()}
        problems = list(restore.problems(manifest, hosts, self.stored_state()))
        refusal = restore.refusal_for_jobs(manifest, working, controller.settings["restore_abandon_jobs"])
        # A queue that has outlived the loss is newer than the backup, and `put_back_state` keeps it.
        may_have_a_queue = manifest.state_is_shared or controller.set_up_by_us
        if refusal and not problems and not may_have_a_queue:
            problems.append(refusal)
        of_jobs = {job: name for jobs in partitions.values() for job, name in jobs.items() if name}
        problems += restore.lost_partitions(manifest, controller, self.stored_state(), of_jobs)
        if problems:
            raise InputError("\n".join([f"{path} is not restored, and nothing has been changed.", *problems]))
        self.say(f"Restoring {path}, of {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(manifest.taken_at))}.")
        unasked = [host.name for host in hosts if host.compute and not host.snapshot]
        if unasked := unasked + self.task_vars["groups"].get(ELASTIC, []):
            self.warn(f"{hostlist.fold(unasked)}: not asked. A job that has started there since the backup is killed.")
        if not may_have_a_queue and (gone := restore.gone_since(manifest, working)):
            self.warn(f"No work of {listed(gone)} is left on the nodes. Slurm may run again what has finished.")
        work_dirs = restore.work_on_the_controller(manifest, controller)
        return {"path": str(path), "refusal": refusal, "work_dirs": work_dirs}

    def _working(self, hosts: list[Host]) -> dict[str, dict[str, str]]:
        """Return node -> job id -> the job's partition."""
        nodes = [host for host in hosts if host.compute and host.snapshot]
        return {host.seen.host: self.of_host(host.name, "restore_work")["jobs"] for host in nodes}

    def doubt_drain(self) -> Result:
        if not self.checking:
            self.on_host(remote.call(on_node.doubt_health_drain, [MEMORY, SPARE_MEMORY]), "The restore", PROBE_SECONDS)
        return {}

    def put_back_files(self, path: str, work_dirs: dict[str, list[str]]) -> Result:
        for tree, folders in work_dirs.items():
            if not self.on_host(remote.call(on_node.any_exists, folders), "The restore", PROBE_SECONDS):
                raise InputError(
                    f"The backup's jobs work in {tree}, as in {folders[0]}, and would fail without their files. Put "
                    f"{tree} back first. If it is lost for good, make that directory for its user."
                )
        if not self.checking:
            with self.folder_on_host() as passage:
                self.send_file(path, f"{passage}/file")
                self.on_host(remote.call(on_node.begin, f"{passage}/file"), "The restore", on_node.SECONDS)
        return {"changed": True}

    def put_back_state(self, refusal: str) -> Result:
        if self.checking:
            return {"changed": True}
        partitions = restore.planned_partitions(self.node, self.cluster())
        self.say(self.on_host(remote.call(on_node.restore_state, refusal, partitions), "The restore", on_node.SECONDS))
        return {"changed": True, **self.probe_again(self.node)}

    def load_database(self) -> Result:
        if not self.checking:
            self.say(self.on_host(remote.call(on_node.restore_database), "The restore", on_node.SECONDS))
        return {"changed": True}

    def finish(self) -> Result:
        if not self.checking and self.on_host(remote.call(on_node.finish), "The restore", PROBE_SECONDS):
            self.warn(
                "The backup's database was not loaded, since gpuready runs no MariaDB for this cluster. If that "
                "database is lost too, load the backup's database.sql yourself."
            )
        return {"changed": True}
