"""Whether a backup may be put onto the controller."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from pathlib import Path

from gpuready.common import slurm_text
from gpuready.common.errors import InputError
from gpuready.common.snapshot.storage import inside
from gpuready.inventory import hostlist
from gpuready.inventory.state import State
from gpuready.inventory.variables import RESTORING
from gpuready.node.backup import archive
from gpuready.node.backup.archive import Manifest
from gpuready.node.backup.restore import PARTITIONS, UNFINISHED
from gpuready.plan.model import MUNGE_KEY, Cluster, Host, conftext
from gpuready.plan.slurm import munge, partitions, slurm_builds, slurm_conf, slurm_packages
from gpuready.plan.slurm.job_safety import layout
from gpuready.plan.slurm.job_safety.wording import listed
from gpuready.plan.storage import shared_storage_role
from gpuready.plan.update import upgrade


def evidence(host: Host) -> dict[str, list[str]]:
    return {"digests": [UNFINISHED], "texts": [PARTITIONS]} if host.control else {}


def unfinished(host: Host) -> list[str]:
    """For preflight: slurmdbd would make an empty database, and slurmctld would start on half a state."""
    if UNFINISHED in host.setup.digests and RESTORING not in host.groups:
        return ["a restore has stopped halfway. Run the playbook restore again."]
    return []


def backup_dir(controller: Host, state: State, inventory_folder: Path | None) -> Path:
    given = controller.settings["backup_dir"]
    return (inventory_folder or Path.cwd()) / Path(given).expanduser() if given else state.folder / "backups"


def choose(controller: Host, folder: Path) -> Path:
    """Another cluster's backup is chosen only so that the refusal can name it."""
    if name := controller.settings["restore_file"]:
        path: Path = folder / Path(name).expanduser()
        if not path.is_file():
            raise InputError(f"restore_file: there is no {path}.")
        return path
    own_name, _ = slurm_conf.identity(controller.settings)
    if not (found := archive.listed_in(folder, own_name) or archive.listed_in(folder)):
        raise InputError(f"There is no backup in {folder}. Set backup_dir to the directory that has one.")
    return found[-1]


def problems(manifest: Manifest, hosts: list[Host], state: State) -> Iterator[str]:
    controller = next(host for host in hosts if host.control)
    name, state_dir = slurm_conf.identity(controller.settings)
    if manifest.cluster != name:
        yield f"It is of the cluster {manifest.cluster}, and this inventory's is {name}."
    elif (digests := _key_digests(hosts, controller, state)) and manifest.key_digest not in digests:
        yield "It has another munge key than this cluster, so it is of another cluster of the same name."
    if manifest.state_dir.rstrip("/") != state_dir.rstrip("/"):
        yield f"Its StateSaveLocation is {manifest.state_dir}, and the inventory's is {state_dir}."
    if UNFINISHED not in controller.setup.digests and controller.seen.unit("slurmctld").active:
        yield f"slurmctld runs on {controller.name}. A backup is only for a controller that has lost its state."
    elif controller.in_a_cluster and not controller.set_up_by_us:
        yield f"{controller.name} has a Slurm config that is not gpuready's. Restore onto a bare machine."
    yield from _release_problems(manifest, hosts, controller, state)
    if silent := [host.name for host in hosts if host.compute and host.unreachable]:
        yield f"{hostlist.fold(silent)} cannot be asked for its jobs. If it is down, leave it out with --limit."


def _key_digests(hosts: list[Host], controller: Host, state: State) -> set[str]:
    if key := munge.given(controller.settings) or state.munge_key():
        return {hashlib.sha256(key).hexdigest()}
    members = [host for host in hosts if host.snapshot and host.in_a_cluster and not host.control]
    return {host.setup.digests[MUNGE_KEY] for host in members if MUNGE_KEY in host.setup.digests}


def _release_problems(manifest: Manifest, hosts: list[Host], controller: Host, state: State) -> Iterator[str]:
    controller.clusters_slurm = slurm_builds.choose(hosts, controller, state.record(controller.name))
    old, new = (
        slurm_text.release(v or "") for v in (manifest.slurm_version, slurm_packages.expected_version(controller))
    )
    if old and new and (problem := upgrade.distance_problem(f"{old[0]}.{old[1]:02}", f"{new[0]}.{new[1]:02}")):
        yield f"{controller.name} would get a Slurm that cannot read it. {problem}"


def refusal_for_jobs(manifest: Manifest, working: dict[str, list[str]], abandoned: list[int]) -> str:
    """slurmctld kills a job that its queue does not have as running on that node. `working` is by node."""
    unknown = {
        node: [job for job in jobs if node not in manifest.running.get(job, []) and int(job) not in abandoned]
        for node, jobs in working.items()
    }
    if not (jobs := sorted({job for of_node in unknown.values() for job in of_node}, key=int)):
        return ""
    nodes = hostlist.fold(node for node, of_node in unknown.items() if of_node)
    return (
        f"The backup is from before the start of {listed(jobs)}, on {nodes}, which slurmctld would kill. Restore a "
        f"newer backup, or run again when that work has ended. To give it up, add "
        f"-e restore_abandon_jobs={','.join(jobs)}."
    )


def lost_partitions(manifest: Manifest, controller: Host, state: State, jobs: dict[str, str]) -> Iterator[str]:
    """A queue that has outlived the loss may have jobs in a partition that was made with scontrol since the backup.

    `jobs` has the partition of each job that is at work.
    """
    settings, record = controller.settings, state.record(controller.name)
    own_lines = "\n".join(conftext.lines(conftext.merge({}, settings["slurm_conf"])))
    known = {*manifest.partitions, *(entry["name"] for entry in partitions.declared(settings))}
    known.update(layout.of_conf(own_lines).partitions, layout.of_conf(controller.slurm_conf).partitions)
    known.update(record.kept.partitions if record else ())
    at_stake = {job: name for job, name in jobs.items() if name and int(job) not in settings["restore_abandon_jobs"]}
    for name in sorted(set(at_stake.values()) - known):
        numbers = sorted((job for job in at_stake if at_stake[job] == name), key=int)
        yield (
            f"It lacks the partition {name}, without which slurmctld would kill {listed(numbers)}. Add the partition "
            "to slurm_partitions, or run again when that work has ended."
        )


def work_on_the_controller(manifest: Manifest, controller: Host) -> dict[str, list[str]]:
    """Return the jobs' working directories that were on the controller's own disk, by the tree that they are in."""
    settings = controller.settings
    trees = list(settings["shared_storage_exports"]) if settings["shared_storage_server"] == controller.name else []
    if controller.compute and not any(inside("/home", top) for top in shared_storage_role.provides(controller)):
        trees.append("/home")
    found = {tree: [folder for folder in manifest.work_dirs if inside(folder, tree)] for tree in trees}
    return {tree: folders for tree, folders in found.items() if folders}


def planned_partitions(controller: Host, cluster: Cluster) -> list[str]:
    includes = controller.seen.controller.includes if controller.seen.controller else {}
    return list(layout.of_conf(slurm_text.with_includes(cluster.slurm.files["slurm.conf"], includes.get)).partitions)


def gone_since(manifest: Manifest, working: dict[str, list[str]]) -> list[str]:
    """Return the jobs that the backup has as running, and that do not work on any of their nodes now."""
    alive = {job for jobs in working.values() for job in jobs}
    return [job for job, nodes in manifest.running.items() if job not in alive and working.keys() >= set(nodes)]
