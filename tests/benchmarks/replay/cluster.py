"""An inventory, its stored state, and the answers of its hosts after site.yml has prepared them.

The hardware comes from the simulator, through the real probe. The rest is what the roles would have left.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import yaml

from gpuready.common import serde, slurm_text
from gpuready.common.snapshot import Account, Network, Slurm, Unit, backups
from gpuready.common.snapshot import Path as Folder
from gpuready.common.snapshot.controller import ControllerView, Queue
from gpuready.inventory import variables
from gpuready.inventory.state import State
from gpuready.node import file_survey
from gpuready.node.slurm.accounting import AccountingOutcome
from gpuready.node.slurm.queue_reader import LiveSlurm
from gpuready.node.steps import Progress
from gpuready.plan.base import base_role
from gpuready.plan.cluster import evidence, planner
from gpuready.plan.drivers import driver_role
from gpuready.plan.model import RECORDS_COPY, SLURM_CONF, SLURMD_DROP_IN, Cluster, Host, one_file
from gpuready.plan.slurm import command, pam_adopt_role, slurm_role
from gpuready.plan.slurm.job_safety import layout
from tests import builders

CONTROLLER = "ctl"
# Those of the demo's lab.
_SETTINGS = {
    "gpuready_simulated": True,
    "gpuready_software_dir": "/sw",
    "gpuready_software_owner": "software",
    "base_time_servers": [CONTROLLER],
    "apptainer_source": "conda-forge",
    "environments_pytorch_build": "cpu",
    "environments_pytorch_source": "conda-forge",
}
_UNITS = ("munge", "chrony", "mariadb", "slurmdbd", "gpuready-backup.timer", *driver_role.UNITS)


def node_name(number: int) -> str:
    return f"gpu{number:04}"


def write(folder: Path, nodes: int) -> Path:
    """Write a cluster of a controller and that many eight-GPU nodes, and return its inventory."""
    settings = variables.settings("any", _SETTINGS)
    hosts = [_new_host(CONTROLLER, 0, [variables.CONTROL, variables.LOGIN], settings)]
    hosts += [_new_host(node_name(number), number, [variables.COMPUTE], settings) for number in range(1, nodes + 1)]
    state = State(folder / ".gpuready")
    cluster = planner.plan(hosts, state, final=True)
    state.store_records(cluster.records)
    state.store_munge_key(os.urandom(128))
    for host in hosts:
        _prepare(host, cluster)
        (answers := folder / "answers" / host.name).mkdir(parents=True)
        for name, result in _answers(host).items():
            (answers / name).write_text(json.dumps(serde.dump(result)))
        (answers / "files").write_text("[]")
    return _write_inventory(folder, hosts)


def keep_written_files(inventory: Path) -> None:
    """Have the hosts show the files that a run has sent to the controller and the first node. The nodes are alike."""
    answers, state = inventory.with_name("answers"), State(inventory.with_name(".gpuready"))
    sent = {name: _written(answers / name) for name in (CONTROLLER, node_name(1))}
    for folder in answers.iterdir():
        model = CONTROLLER if folder.name == CONTROLLER else node_name(1)
        theirs, own = state.record(model), state.record(folder.name)
        assert theirs
        assert own
        descriptions = []
        for entry in sent[model]:
            content = entry.get("content") or ""
            if entry["path"] != "/etc/hosts":
                for field in ("name", "address", "recorded_at"):
                    content = content.replace(getattr(theirs, field), getattr(own, field))
            descriptions.append(file_survey.describe_entry({**entry, "content": content}))
        (folder / "files").write_text(json.dumps(descriptions))


def _written(answers: Path) -> list[dict[str, Any]]:
    entries = []
    for arguments in map(json.loads, (answers / "written").read_text().splitlines()):
        entries += arguments["files"]
        if notes := arguments.get("pending_dir"):
            entries.append({"path": notes, "state": "absent"})
    return entries


def _new_host(name: str, number: int, groups: list[str], settings: variables.Settings) -> Host:
    host = Host(name, [*groups, "all"], settings, builders.snapshot(name, gpus=8 if number else 0))
    address = f"10.1.{number // 250}.{number % 250 + 1}"
    host.seen.network = Network(name, [address], address, [address], {"eth0": [address]})
    host.seen.paths["/sw"] = Folder(exists=True, shared=True)
    host.setup.users["software"] = Account(2000, 2000)
    host.setup.slurm_version = "24.11.5"
    host.setup.texts[pam_adopt_role.SSHD] = "#%PAM-1.0\naccount required pam_unix.so\n"
    return host


def _prepare(host: Host, cluster: Cluster) -> None:
    seen, setup = host.seen, host.setup
    asked = evidence.probe_request(host)["setup"]["packages"]
    setup.packages = {name: "1" for name in asked if "*" not in name and not name.startswith("slurm-smd")}
    for name, uid in base_role.uids(host.settings).items():
        setup.users[name], setup.groups[name] = Account(uid, uid), uid
    setup.texts["/etc/hosts"] = base_role.hosts_file(setup.texts["/etc/hosts"], cluster.names)
    setup.texts[command.RECEIPT] = f"{one_file.content_id()} digest"
    setup.digests.update(dict.fromkeys((command.ARCHIVE, command.ON_PATH[0], *driver_role.DIGESTS), "digest"))
    seen.services = {unit: Unit(True, True) for unit in (*_UNITS, "slurmctld" if host.control else "slurmd")}
    seen.slurm = Slurm(slurmd_running=host.compute, config={"prologflags": "Alloc,Contain"})
    if host.control:
        setup.texts[SLURM_CONF] = cluster.slurm.files["slurm.conf"]
        setup.texts[RECORDS_COPY] = slurm_role.plan(host, cluster).slurmctld.hardware_records
        setup.texts[backups.STATUS] = '{"taken_at": 0}'
        seen.controller = _running_controller(cluster)
    else:
        setup.digests[SLURMD_DROP_IN] = "digest"
        setup.texts[pam_adopt_role.SSHD] = pam_adopt_role.plan(host, cluster).sshd.text
        seen.slurm.node = {"nodename": host.name, "state": "IDLE", "slurmdstarttime": "2026-01-01T00:00:00"}


def _running_controller(cluster: Cluster) -> ControllerView:
    slurm_conf = cluster.slurm.files["slurm.conf"]
    configured = layout.of_conf(slurm_conf)
    nodes = {
        name: {
            "nodename": name,
            "state": "IDLE",
            "sockets": "1",
            "corespersocket": str(node.cores),
            "cputot": str(node.cpus),
            "realmemory": str(node.memory_mib),
            "gres": "gpu:h100:8",
        }
        for name, node in configured.nodes.items()
    }
    return ControllerView(
        slurm_conf=slurm_conf,
        gres_conf=cluster.slurm.files["gres.conf"],
        options=slurm_text.conf_options(slurm_conf),
        nodes=nodes,
        partitions={name: partition.options for name, partition in configured.partitions.items()},
    )


def _answers(host: Host) -> dict[str, Any]:
    """By the function that is called on the host."""
    answers = {
        "gpuready.node.file_survey.with_snapshot": file_survey.Survey(host.seen.to_json(), [], 0),
        "gpuready.probe.snapshot_json": {"host": host.name, "schema": host.seen.schema, "slurm": host.seen.slurm},
        "gpuready.node.steps.take": Progress([]),
    }
    if host.seen.controller:
        answers["gpuready.node.slurm.queue_reader.live_slurm"] = LiveSlurm(host.seen.controller, Queue(0))
        answers["gpuready.node.slurm.accounting.apply"] = AccountingOutcome()
    return answers


def _write_inventory(folder: Path, hosts: list[Host]) -> Path:
    connection = {
        "ansible_connection": "replay",
        "ansible_pipelining": True,
        "ansible_python_interpreter": "/usr/bin/python3",
        "replay_answers": f"{folder}/answers",
    }
    groups: dict[str, Any] = {group: {"hosts": {}} for group in variables.GROUPS}
    for host in hosts:
        for group in groups.keys() & host.groups:
            groups[group]["hosts"][host.name] = None
    groups[variables.COMPUTE]["vars"] = {"gpuready_expect": {"gpus": 8}}
    inventory = folder / "inventory.yml"
    inventory.write_text(yaml.safe_dump({"all": {"vars": {**connection, **_SETTINGS}, "children": groups}}))
    return inventory
