"""The cluster's slurm.conf and the files beside it. The defaults are valid from Slurm 21.08 to 26.05."""

from __future__ import annotations

import re
from dataclasses import dataclass

from gpuready.common.errors import InputError
from gpuready.common.records import Record
from gpuready.inventory import hostlist
from gpuready.inventory.variables import Settings
from gpuready.plan.accounting import accounting_role
from gpuready.plan.elastic import power_nodes
from gpuready.plan.model import HEADER, Host, SlurmConfig, conftext, templates
from gpuready.plan.model.conftext import Options
from gpuready.plan.slurm import (
    gres,
    health_role,
    job_disk,
    job_files,
    job_hooks,
    partitions,
    prolog_flags,
    scheduling,
    site_defaults,
    topology,
)
from gpuready.plan.software import pyxis_role

_DEFAULTS: Options = {
    "SlurmUser": "slurm",
    "AuthType": "auth/munge",
    "SlurmctldPort": 6817,
    "SlurmdPort": 6818,
    "SrunPortRange": "60001-63000",  # fixed, so that a firewall can be opened for it
    "StateSaveLocation": "/var/lib/slurm/slurmctld",
    "SlurmdSpoolDir": "/var/lib/slurm/slurmd",
    "SlurmctldPidFile": "/run/slurmctld/slurmctld.pid",
    "SlurmdPidFile": "/run/slurmd.pid",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_Core_Memory",
    "ProctrackType": "proctrack/cgroup",  # the others lose workers that were re-parented and hold GPU memory
    "TaskPlugin": ["task/cgroup", "task/affinity"],
    "JobAcctGatherType": "jobacct_gather/cgroup",
    "PropagateResourceLimitsExcept": "MEMLOCK",  # a login shell's low limit would break RDMA in its jobs
    "LaunchParameters": "use_interactive_step",  # salloc's shell is on the job's node, as centres' guides assume
    # salloc goes through /bin/sh, which on Debian drops the shell's functions, such as `module` and `conda`.
    "InteractiveStepOptions": "--interactive --preserve-env --pty "
    "bash -c '. ${BASH_ENV:-/dev/null}; module refresh 2>/dev/null; exec ${SHELL:-bash}'",
    "TaskProlog": job_files.TASK_PROLOG,
    "Epilog": job_files.EPILOG,
    "ReturnToService": 1,  # 2 would also bring back a node that an admin set down
}
_CGROUP: Options = {
    "ConstrainCores": "yes",
    "ConstrainDevices": "yes",
    "ConstrainRAMSpace": "yes",
    "ConstrainSwapSpace": "yes",
}


@dataclass
class _PlannedNode:
    options: Options  # of its line in slurm.conf
    gres: gres.Gres
    groups: list[str]  # in the inventory


def plan(hosts: list[Host], records: dict[str, Record]) -> SlurmConfig:
    """Cluster-wide settings are the controller's. A host with no record is left out, unless it is elastic."""
    elastic = [host for host in hosts if host.elastic]
    records = {**records, **{host.name: power_nodes.record(host) for host in elastic}}
    controller = next(host for host in hosts if host.control)
    settings = controller.settings
    site_options = _site_options(settings)
    compute = [host for host in hosts if host.compute and host.name in records]
    nodes = _nodes(controller, compute, elastic, records, site_options)

    ours = _our_options(hosts, controller, records, [node.gres.value for node in nodes.values()])
    order = scheduling.plan(hosts, controller, records[controller.name], ours)
    ours.update(order.cluster)
    plugin, switches = topology.plan(controller, compute, records)
    if switches:
        ours["TopologyPlugin"] = plugin
        if site_options.get("topologyplugin", plugin) != plugin:
            raise InputError(
                f"slurm_switch or slurm_topology_from needs {plugin}, and slurm_conf sets another TopologyPlugin."
            )
    options = conftext.merge(ours, settings["slurm_conf"])
    options = job_hooks.with_runners(options, hosts)
    for key, flag in _needed_flags(controller, compute, elastic, records):
        options = _with_flag(options, key, flag)
    as_text = {str(key).lower(): conftext.text(key, value) for key, value in options.items()}
    _check_ports(as_text)

    node_lines = _folded({name: (conftext.line(node.options),) for name, node in nodes.items()})
    partition_lines = partitions.lines(
        settings,
        {name: node.options for name, node in nodes.items()},
        {name: node.groups for name, node in nodes.items()},
        records[controller.name].kept.partitions,
        share_memory=not partitions.MEMORY_DEFAULTS & as_text.keys(),
        scheduling=order,
    )
    files = {
        "slurm.conf": _text([*conftext.lines(options), "", *node_lines, "", *partition_lines]),
        "gres.conf": _text(_folded({name: tuple(node.gres.lines) for name, node in nodes.items()})),
        "cgroup.conf": _text(_cgroup_lines(settings["slurm_cgroup_conf"])),
    }
    if "CliFilterPlugins" in ours:
        files["cli_filter.lua"] = templates.render("slurm", "cli_filter.lua.j2", {"task_prolog": job_files.TASK_PROLOG})
    if switches:
        files["topology.conf"] = _text(switches)
    chained = job_hooks.chained(controller, as_text)
    return SlurmConfig(files, as_text, hostlist.fold(nodes), settings["slurm_configless"], chained)


def identity(settings: Settings) -> tuple[str, str]:
    """Return the cluster's ClusterName and StateSaveLocation, which need no probe."""
    ours = {"clustername": settings["slurm_cluster_name"], "statesavelocation": _DEFAULTS["StateSaveLocation"]}
    options = {**ours, **_site_options(settings)}
    return str(options["clustername"]).lower(), str(options["statesavelocation"] or "/var/spool")


def _site_options(settings: Settings) -> Options:
    """Return the variable slurm_conf, with its names in lower case."""
    options = {str(key).lower(): value for key, value in settings["slurm_conf"].items()}
    for key, instead in (("nodename", "slurm_node_options"), ("partitionname", "slurm_partitions")):
        if key in options and not isinstance(options[key], list):
            raise InputError(f"slurm_conf cannot set {key} to one value. Use {instead}.")
    return options


def _nodes(
    controller: Host, compute: list[Host], elastic: list[Host], records: dict[str, Record], site_options: Options
) -> dict[str, _PlannedNode]:
    """Return the nodes by their names in Slurm."""
    own_sockets = "_as_socket" in str(site_options.get("slurmdparameters", "")).lower()
    # slurmctld reads cloud nodes' gres.conf as if they were one node, and dies of unlike Flags. HIP heeds CUDA's too.
    cloud_vendors = {gpu.vendor for host in elastic for gpu in records[host.name].gpus}
    cloud_mask = "nvidia" if len(cloud_vendors) > 1 else None
    nodes = {}
    for host in compute:
        record = records[host.name]
        planned = gres.plan(host.name, record, host.settings, own_sockets, cloud_mask if host.elastic else None)
        nodes[record.name] = _PlannedNode(_node_options(host, controller, record, planned), planned, host.groups)
    return nodes


def _our_options(hosts: list[Host], controller: Host, records: dict[str, Record], gres_values: list[str]) -> Options:
    """Return the defaults and what other roles need, before the variable slurm_conf has its say."""
    settings = controller.settings
    controllers = [records[host.name] for host in (controller, *(h for h in hosts if h.standby and h.name in records))]
    gres_names = [item.partition(":")[0] for item in ",".join(gres_values).split(",") if item]
    options: Options = {
        "ClusterName": settings["slurm_cluster_name"],
        "SlurmctldHost": [f"{record.name}({record.address})" for record in controllers],
        **_DEFAULTS,
        **site_defaults.options(settings),
        **health_role.options(hosts, controller),
        **accounting_role.options(hosts, controller, records, gres_values),
        **power_nodes.options(controller, [host for host in hosts if host.elastic]),
        "GresTypes": list(dict.fromkeys(["gpu", *gres_names])),
    }
    if pyxis_role.breaks_under_task_prolog(hosts):
        del options["TaskProlog"]
        has_its_own = _site_options(settings).keys() & {"taskprolog", "clifilterplugins"}
        if not has_its_own and pyxis_role.can_filter_in_lua(hosts):
            options["CliFilterPlugins"] = "lua"
    return options


def _needed_flags(
    controller: Host, compute: list[Host], elastic: list[Host], records: dict[str, Record]
) -> list[tuple[str, str]]:
    """Return each option and flag that joins the site's own flags, where other options would give way to them."""
    fixed_nodes = [records[host.name].name for host in compute if not host.elastic]
    candidates = (
        ("SlurmctldParameters", "enable_configless", controller.settings["slurm_configless"]),
        ("PrologFlags", "Contain", prolog_flags.adds_contain(controller, compute)),
        *power_nodes.flags(controller, elastic, fixed_nodes),
    )
    return [(key, flag) for key, flag, needed in candidates if needed]


def _with_flag(options: Options, key: str, flag: str) -> Options:
    """What the option has stays, whether it is the site's or ours."""
    value = next((value for name, value in options.items() if str(name).lower() == key.lower()), None)
    present = re.split(r",(?![^\[]*\])", conftext.text(key, value or []))
    return conftext.merge(options, {key: list(dict.fromkeys([flag, *filter(None, present)]))})


def _check_ports(options: dict[str, str]) -> None:
    for key in ("slurmctldport", "slurmdport", "srunportrange"):
        if not re.fullmatch(r"\d+" if key == "slurmdport" else r"\d+(-\d+)?", options.get(key, "0")):
            raise InputError(f"slurm_conf: {key} should be a port number, not {options[key]!r}.")


def _cgroup_lines(site_options: Options) -> list[str]:
    given = {key: str(value).lower() if isinstance(value, bool) else value for key, value in site_options.items()}
    return conftext.lines(conftext.merge(_CGROUP, given))


def _text(lines: list[str]) -> str:
    return HEADER + "".join(f"{line}\n" for line in lines)


def _node_options(host: Host, controller: Host, record: Record, planned: gres.Gres) -> Options:
    cpu, reserved = record.cpu, host.settings["slurm_reserved_memory_percent"]
    if not 0 <= reserved < 100:
        raise InputError(f"{host.name}: slurm_reserved_memory_percent must be from 0 to 99, not {reserved}.")
    chosen = host.settings["gpuready_address"] or host.settings["gpuready_network"]
    options = {
        # The site's name service may point at another network than the one that was asked for.
        "NodeAddr": record.address if chosen and not (host.elastic or host.settings["base_manage_hosts"]) else None,
        "Sockets": cpu.sockets,
        "CoresPerSocket": cpu.cores_per_socket,
        "ThreadsPerCore": cpu.threads_per_core,
        # Slurm drains a node that reports less than this, and the figure moves a little with each kernel.
        "RealMemory": record.memory_mib * (100 - reserved) // 100,
        "TmpDisk": job_disk.offered_mib(host, controller, record),
        "Gres": planned.value or None,
        "Features": list(dict.fromkeys(planned.features + host.settings["slurm_node_features"])) or None,
        "State": "CLOUD" if host.elastic else None,
    }
    return conftext.merge(options, host.settings["slurm_node_options"])


def _folded(lines_by_node: dict[str, tuple[str, ...]]) -> list[str]:
    """Write the lines of like nodes once."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for node, lines in sorted(lines_by_node.items()):
        groups.setdefault(lines, []).append(node)
    folded = {hostlist.fold(nodes): lines for lines, nodes in groups.items()}
    return [f"NodeName={nodes} {line}" for nodes, lines in folded.items() for line in lines]
