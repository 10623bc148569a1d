"""What the base role puts on one host."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from gpuready.common.errors import InputError
from gpuready.common.records import Record
from gpuready.common.snapshot.host_facts import FACTS
from gpuready.common.snapshot.storage import is_open_to_all
from gpuready.inventory import declared
from gpuready.inventory.job_user import DEFAULT_USER
from gpuready.inventory.variables import Settings
from gpuready.node import site_files
from gpuready.plan.model import MANAGED, STATE_FOLDER, Cluster, Host, systems
from gpuready.plan.storage.mounts import UNITS, unit_name
from gpuready.probe.nvidia.condition import PROFILING
from gpuready.probe.system import TIME_UNITS
from gpuready.services.power import names as power_names

UID_VARIABLES = {"slurm": "base_slurm_uid", "munge": "base_munge_uid", DEFAULT_USER: "base_job_user_uid"}
MOUNT_ORDER = f"{UNITS}/slurmd.service.d/gpuready-mount-order.conf"
SCRAPER = f"{STATE_FOLDER}/firewall-scraper"  # the admitted address of a monitoring host that is outside Slurm
_UFW_CONF = "/etc/ufw/ufw.conf"
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_KERNEL_LIMITS = [fact for fact in FACTS if fact.raise_to]
_BEGIN, _END = f"# BEGIN cluster nodes. {MANAGED}.", "# END cluster nodes"


@dataclass(frozen=True)
class BaseSettings:
    manage_accounts: bool
    manage_hosts: bool
    manage_limits: bool
    manage_logind: bool
    manage_mount_order: bool
    manage_time: bool
    manage_tmp: bool
    time_servers: list[str]
    uids: dict[str, int]

    @classmethod
    def parse(cls, settings: Settings) -> BaseSettings:
        time_servers = settings["base_time_servers"] if settings["base_manage_time"] else []
        for server in time_servers:
            if not re.fullmatch(r"[\w.:-]+", server):
                raise InputError(f"base_time_servers: {server!r} is not a host name or an address.")
        return cls(
            manage_accounts=settings["base_manage_accounts"],
            manage_hosts=settings["base_manage_hosts"],
            manage_limits=settings["base_manage_limits"],
            manage_logind=settings["base_manage_logind"],
            manage_mount_order=settings["base_manage_mount_order"],
            manage_time=settings["base_manage_time"],
            manage_tmp=settings["base_manage_tmp"],
            time_servers=time_servers,
            uids=uids(settings),
        )


@dataclass
class NewAccount:
    name: str
    uid: int
    shell: str
    needs_group: bool


@dataclass
class Chrony:
    runs: bool
    unit: str
    replaces: list[str]  # other time services that are running
    conf_path: str
    writes_conf: bool  # or else the distribution's config stays
    servers: list[str]
    serves_time: bool
    clients: list[str]  # addresses and networks


@dataclass
class Firewall:
    tool: str  # empty if none runs, or the site manages it
    addresses: list[str]
    leaving: list[str]  # they may still have this host's folders mounted


@dataclass
class BasePlan:
    accounts: list[NewAccount]
    packages: list[str]
    declaration: str
    hosts_file: str  # empty if the site manages it
    overrides_cloud_init: bool
    raises_limits: bool
    configures_logind: bool
    logind_runs: bool
    chrony: Chrony
    closed_folders: list[str]
    low_kernel_limits: list[str]
    mount_units: list[str]  # what slurmd starts after
    removes_mount_order: bool
    firewall: Firewall
    tries_ports: bool  # those that preflight could not, as a firewall was yet to be opened
    opens_profiling: bool
    closes_profiling: bool
    update_initramfs: list[str]


def uids(settings: Settings) -> dict[str, int]:
    return {name: settings[variable] for name, variable in UID_VARIABLES.items()}


def evidence(host: Host) -> dict[str, list[str]]:
    wanted = uids(host.settings)
    return {
        "accounts": [*wanted, *map(str, wanted.values())],
        "texts": [*(fact.where for fact in _KERNEL_LIMITS), _UFW_CONF, SCRAPER],
        "digests": [MOUNT_ORDER, PROFILING],
        "modes": list(_TEMPORARY),
        "units": ["firewalld", "ufw", *(["autofs"] if host.compute else [])],
    }


def declaration_text(host: Host) -> str:
    own = declared.of(host.name, host.settings, host.compute)
    with contextlib.suppress(InputError):  # a wrong setting of a role that is not in this play
        own.folders = declared.folders(host.name, host.settings)
    said = {"note": MANAGED, **asdict(own)}
    return json.dumps(said, indent=1) + "\n"


def plan(host: Host, cluster: Cluster) -> BasePlan:
    settings = BaseSettings.parse(host.settings)
    chrony = _chrony(host, cluster, settings)
    closed = [path for path, mode in host.setup.modes.items() if not is_open_to_all(mode)]
    mount_units = _site_mount_units(host) if settings.manage_mount_order and host.compute else []
    opens_profiling = bool(host.settings["base_gpu_profiling"]) and host.compute
    return BasePlan(
        accounts=_missing_accounts(host, settings) if settings.manage_accounts else [],
        packages=["chrony"] if chrony.runs else [],
        declaration=declaration_text(host),
        hosts_file=_new_hosts_file(host, cluster) if settings.manage_hosts else "",
        overrides_cloud_init=settings.manage_hosts and "/etc/cloud/cloud.cfg" in host.setup.digests,
        raises_limits=settings.manage_limits,
        configures_logind=settings.manage_logind and host.compute,
        logind_runs=host.seen.unit("systemd-logind").active,
        chrony=chrony,
        closed_folders=closed if settings.manage_tmp and host.runs_software else [],
        low_kernel_limits=_low_kernel_limits(host) if settings.manage_limits and host.runs_software else [],
        mount_units=mount_units,
        removes_mount_order=not mount_units and MOUNT_ORDER in host.setup.digests,
        firewall=firewall(host, cluster, admitted_scraper(host)),
        tries_ports=bool(cluster.later_connections.get(host.name)),
        opens_profiling=opens_profiling,
        closes_profiling=not opens_profiling and PROFILING in host.setup.digests,
        update_initramfs=systems.of(host.system).family.update_initramfs,
    )


def managed_firewall(host: Host) -> str:
    """ufw's unit is active whether or not its firewall is on."""
    if not host.settings["base_manage_firewall"]:
        return ""
    if host.seen.unit("firewalld").active:
        return "firewalld"
    is_on = re.search(r"(?im)^ENABLED=\W?yes", host.setup.texts.get(_UFW_CONF, ""))
    return "ufw" if is_on and host.seen.unit("ufw").enabled else ""


def admitted_scraper(host: Host) -> str:
    return host.setup.texts.get(SCRAPER, "").strip()


def firewall(host: Host, cluster: Cluster, scraper: str) -> Firewall:
    if not (tool := managed_firewall(host)):
        return Firewall("", [], [])
    has_elastic_peers = cluster.elastic and cluster.elastic.config.nodes.keys() - {host.name}
    if has_elastic_peers and not cluster.networks:
        raise InputError(
            f"{tool} would keep the elastic nodes out. Set power_save_network to their subnet, or open it yourself "
            "and set base_manage_firewall: false."
        )
    clients = sorted({client for clients in host.setup.exports.values() for client in clients})
    return Firewall(tool, [*cluster.names, *cluster.networks, *([scraper] if scraper else [])], clients)


def _low_kernel_limits(host: Host) -> list[str]:
    if host.settings["gpuready_simulated"]:  # a lab node has its host's kernel
        return []
    texts = host.setup.texts
    return [fact.name for fact in _KERNEL_LIMITS if any(rule.is_bad(texts.get(fact.where, "")) for rule in fact.rules)]


def _site_mount_units(host: Host) -> list[str]:
    """remote-fs.target waits neither for a mount with nofail nor for autofs. One with bg may be tried for a week."""
    paths = [entry.path for entry in host.setup.fstab if entry.network and "bg" not in entry.options]
    units = [unit_name(path) for path in sorted(paths) if path.isascii() and path != "/"]
    return [*units, "autofs.service"] if host.seen.unit("autofs").enabled else units


def _missing_accounts(host: Host, settings: BaseSettings) -> list[NewAccount]:
    shell = systems.of(host.system).family.nologin
    return [
        NewAccount(name, uid, shell, needs_group=name not in host.setup.groups)
        for name, uid in settings.uids.items()
        if name not in host.setup.users
    ]


def _chrony(host: Host, cluster: Cluster, settings: BaseSettings) -> Chrony:
    """A site's own time service stays, unless the inventory names servers."""
    family, records = systems.of(host.system).family, cluster.records
    others = [unit for unit in TIME_UNITS if host.seen.unit(unit).active and not unit.startswith("chrony")]
    runs = settings.manage_time and bool(settings.time_servers or not others)
    sources = [server for server in settings.time_servers if server != host.name]
    serves_time = host.name in settings.time_servers
    clients = []
    if serves_time:
        clients = [records[name].address for name in sorted(records)] + cluster.networks
    return Chrony(
        runs=runs,
        unit=family.chrony_unit,
        replaces=others if runs else [],
        conf_path=family.chrony_conf,
        writes_conf=bool(settings.time_servers),
        servers=[records[source].address if source in records else source for source in sources],
        serves_time=serves_time,
        clients=clients,
    )


def _new_hosts_file(host: Host, cluster: Cluster) -> str:
    current = host.setup.texts.get("/etc/hosts", "")
    if not cluster.elastic:
        current = power_names.hosts_file(current, {})
    return hosts_file(current, cluster.names)


def names_by_address(records: Iterable[Record]) -> dict[str, list[str]]:
    ordered = sorted(records, key=lambda record: record.name)
    return {record.address: list(dict.fromkeys((record.hostname, record.name))) for record in ordered}


def hosts_file(current: str, nodes: dict[str, list[str]]) -> str:
    """Map each node's name to its cluster address. Every other name in the file keeps its address."""
    names = {name.lower() for own in nodes.values() for name in own}  # the resolver ignores case
    theirs = site_files.without_block(current, _BEGIN, _END)
    kept = "".join(_without_names(line, names) for line in site_files.lines(theirs))
    entries = [f"{address}\t{' '.join(own)}" for address, own in nodes.items()]
    return site_files.append_block(kept, _BEGIN, _END, entries)


def _without_names(line: str, names: set[str]) -> str:
    """Return a line of the hosts file less those names, or nothing if it has no others."""
    text = line.rstrip("\r\n")
    entry, mark, comment = text.partition("#")
    address, *aliases = re.findall(r"\S+", entry, re.ASCII) or [""]
    others = [alias for alias in aliases if alias.lower() not in names]
    if others == aliases:
        return line
    if not others:
        return ""
    remark = f" #{comment}" if mark else ""
    return f"{address}\t{' '.join(others)}{remark}{line[len(text) :]}"
