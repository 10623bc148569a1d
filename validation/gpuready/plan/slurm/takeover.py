"""Keep what users' scripts and running jobs know a cluster by, where the inventory did not give it.

That is a site's partitions, GPU types, GPU order and node features when its Slurm is taken over, and the partitions
that an admin has made with scontrol. They go into the hardware records, so that later runs write them again.
"""

from __future__ import annotations

import datetime
import json
from collections import Counter
from dataclasses import replace

from gpuready.common import gpu_models, slurm_text
from gpuready.common.records import Kept, KeptPartition, Record
from gpuready.common.snapshot.controller import ControllerView, Fields
from gpuready.node.backup import restore
from gpuready.plan.accounting import choice
from gpuready.plan.model import MANAGED, Host, conftext
from gpuready.plan.slurm import partitions, scheduling
from gpuready.plan.slurm.job_safety import devices, layout
from gpuready.plan.slurm.job_safety.layout import Layout, NodeLayout


def keep(hosts: list[Host], records: dict[str, Record], known: dict[str, Record]) -> dict[str, Record]:
    """Return the records with what is kept. `known` are those from before this run."""
    controller = next(host for host in hosts if host.control)
    view = controller.snapshot and controller.seen.controller
    kept = {name: record.kept for name, record in records.items()}
    if view and controller.in_a_cluster:
        taking_over = MANAGED not in view.slurm_conf
        before = layout.running(view)
        if taking_over:
            kept.update(_of_nodes(hosts, records, view, before))
        nodes = {records[h.name].name if h.name in records else h.name for h in hosts if h.compute}
        found = _partitions(controller, view, before, kept[controller.name].partitions, taking_over)
        for partition in found.values():
            partition.nodes = [name for name in partition.nodes if name in nodes or name == partitions.ALL]
        kept[controller.name] = replace(kept[controller.name], partitions=found)
    _name_new_nodes_alike(records, kept, [name for name in records if name not in known])
    if own := records.get(controller.name):
        accounting = choice.runs(hosts, controller, own)
        fair_share = scheduling.keeps_fair_share(hosts, controller, known.get(controller.name), accounting)
        kept[controller.name] = replace(
            kept[controller.name], accounting=accounting, fair_share=fair_share, slurm_build=controller.clusters_slurm
        )
    now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="microseconds")
    return {
        name: record if record.kept == kept[name] else replace(record, kept=kept[name], recorded_at=now)
        for name, record in records.items()
    }


def _of_nodes(hosts: list[Host], records: dict[str, Record], view: ControllerView, before: Layout) -> dict[str, Kept]:
    gres_lines = devices.lines_in_force(hosts, records, view)
    kept = {}
    for host in hosts:
        record = records.get(host.name)
        if host.compute and record and record.name in before.nodes:
            kept[host.name] = _of_node(record, before.nodes[record.name], gres_lines[record.name])
    return kept


def _of_node(record: Record, node: NodeLayout, lines: list[Fields]) -> Kept:
    order = devices.in_index_order(lines, node.gres, record).get("gpu", [])
    return Kept(gpu_types=_gpu_types(record, node, lines), gpu_order=order, features=node.features)


def _gpu_types(record: Record, node: NodeLayout, lines: list[Fields]) -> dict[str, str]:
    """Return our type -> the site's or, where it has several names for one of ours, device file -> the site's."""
    site_counts = {kind.partition(":")[2]: n for kind, n in node.gres.items() if kind.startswith("gpu:")}
    ours = {device.device_files[-1]: gpu_models.gres_type(record.gpu_of(device), device) for device in record.devices}
    by_file = {}
    for line in lines:
        site_type = next((name for name in site_counts if name.lower() == line.get("type", "").lower()), None)
        if site_type and line.get("name") == "gpu":
            by_file.update({path: site_type for files in devices.files_of(line) for path in files if path in ours})
    if not by_file:  # Slurm finds the files itself
        return _matched(Counter(ours.values()), site_counts)
    by_type = {ours[path]: site_type for path, site_type in by_file.items()}
    return {**by_type, **{path: name for path, name in by_file.items() if by_type[ours[path]] != name}}


def _matched(ours: Counter[str], theirs: dict[str, int]) -> dict[str, str]:
    """Pair types by name, as a100_1g.10gb with 1g.10gb or nvidia_a100_1g.10gb, and else by their counts."""
    matched = {}
    for kind, count in ours.items():
        last_word = kind.rpartition("_")[2]
        alike = [name for name in theirs if last_word in name.lower()]
        if len(alike) != 1:
            alike = [name for name in alike or theirs if theirs[name] == count or len(ours) == 1]
        if len(alike) == 1:
            matched[kind] = alike[0]
    return matched


def _name_new_nodes_alike(records: dict[str, Record], kept: dict[str, Kept], new: list[str]) -> None:
    site_types = {ours: theirs for one in kept.values() for ours, theirs in one.gpu_types.items()}
    for name in new:
        own = {gpu_models.gres_type(records[name].gpu_of(device), device) for device in records[name].devices}
        if not kept[name].gpu_types:
            kept[name] = replace(kept[name], gpu_types={kind: site_types[kind] for kind in own & site_types.keys()})


def _partitions(
    controller: Host, view: ControllerView, before: Layout, stored: dict[str, KeptPartition], taking_over: bool
) -> dict[str, KeptPartition]:
    on_disk = layout.of_conf(view.slurm_conf).partitions
    written = {*on_disk, *layout.of_conf(view.earlier_slurm_conf or "").partitions}
    declared = controller.settings["slurm_partitions"]
    own_lines = "\n".join(conftext.lines(conftext.merge({}, controller.settings["slurm_conf"])))
    by_inventory = {*layout.of_conf(slurm_text.with_includes(own_lines, view.includes.get)).partitions}
    by_inventory.update(partition["name"] for partition in declared or [])
    restored, found = {}, {}
    if view.error and restore.PARTITIONS in controller.setup.texts:
        # The backup says what slurmctld had beyond its slurm.conf, and the record what a later run has found.
        restored = json.loads(controller.setup.texts[restore.PARTITIONS])
        found = {name: kept for name, kept in stored.items() if kept.made_with_scontrol and name not in by_inventory}
    for name, partition in {**layout.shown_partitions(restored), **before.partitions}.items():
        earlier = stored.get(name)
        if name in by_inventory:
            continue
        if name not in written or (earlier and earlier.made_with_scontrol):
            options = partitions.options_of_running(partition.options, before.option("PreemptMode", "OFF"))
            found[name] = earlier if earlier and view.error else KeptPartition(partition.nodes, options, True)
        elif declared is None and taking_over:
            source = on_disk.get(name, partition)
            everywhere = source.options.get("nodes", "").upper() == partitions.ALL
            nodes = [partitions.ALL] if everywhere else partition.nodes
            found[name] = KeptPartition(nodes, partitions.options_of_line(source.options))
        elif declared is None and earlier:
            found[name] = earlier
    return {name: replace(partition) for name, partition in found.items()}
