"""What the accounting role puts on the controller, and its lines in slurm.conf."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpuready.common import slurm_text
from gpuready.common.errors import InputError, suggestion
from gpuready.common.records import Record
from gpuready.inventory.job_user import DEFAULT_USER
from gpuready.inventory.variables import RESTORING, Settings
from gpuready.node.slurm import accounting_daemon, accounting_records
from gpuready.node.slurm.accounting import AccountingRequest
from gpuready.node.slurm.accounting_records import GPU, WantedRecords
from gpuready.plan.accounting import choice, database, entries, submit_rules
from gpuready.plan.accounting.choice import DROP_IN, STORAGE
from gpuready.plan.accounting.database import DatabaseSettings, MariadbSetup
from gpuready.plan.model import HEADER, Cluster, Host, conftext, systems
from gpuready.plan.model.conftext import Options
from gpuready.plan.slurm import site_defaults, slurm_packages

_PORT = 6819
# slurmdbd and slurm.conf must agree on these.
_SHARED = ("AuthType", "AuthInfo", "AuthAltTypes", "AuthAltParameters", "SlurmUser")
_OF_CLIENTS = re.compile(r"clustername|slurmctld(host|port)|slurmuser|auth(type|info)|accountingstorage(?!tres).*")
_SET_ELSEWHERE = {
    "dbdport": "AccountingStoragePort in slurm_conf",
    "storagehost": "accounting_database_host",
    "storageport": "accounting_database_port",
    "storageloc": "accounting_database_name",
    "storageuser": "accounting_database_user",
    "storagepass": "accounting_database_password",
}


@dataclass
class AccountingPlan:
    applies: bool = False
    packages: list[str] = field(default_factory=list)
    mariadb: MariadbSetup = field(default_factory=MariadbSetup)
    submit_rules: dict[str, str] | None = None  # job_submit.lua's variables, if there is to be one
    lua_check: list[str] = field(default_factory=list)
    request: AccountingRequest | None = None
    warnings: list[str] = field(default_factory=list)


def applies(host: Host, cluster: Cluster) -> bool:
    """Where the inventory leaves it open, `options` has made the choice."""
    if not host.control:
        return False
    if (enabled := host.settings["accounting_enabled"]) is not None:
        return bool(enabled)
    return "accountingstoragetype" in cluster.slurm.options and not choice.left_to_the_site(host.settings)


def packages(host: Host) -> list[str]:
    """Return the packages that have slurmdbd."""
    if (own := host.settings["accounting_packages"]) is not None:
        return list(own)
    if systems.of(host.system).family.manager == "dnf":
        return ["slurm-slurmdbd"]
    return ["slurm-smd-slurmdbd" if slurm_packages.has_schedmds_names(host) else "slurmdbd"]


def evidence(host: Host) -> dict[str, list[str]]:
    """Return what the probe is to look for: packages, accounts, texts, digests, units, paths."""
    if not host.control or host.settings["accounting_enabled"] is False:
        return {}
    own = host.settings["accounting_packages"] or []
    return {
        "packages": ["slurmdbd", "slurm-smd-slurmdbd", "slurm-slurmdbd", *own, *database.SERVER_PACKAGES],
        "accounts": [user["name"] for user in host.settings["accounting_users"]],
        "digests": [accounting_daemon.CONF, DROP_IN],  # not the text, which has the password
        "units": [*database.SERVER_UNITS, "slurmdbd"],
    }


def options(hosts: list[Host], controller: Host, records: dict[str, Record], gres: list[str]) -> Options:
    """Return slurm.conf's options. `gres` has each node's Gres value."""
    settings = controller.settings
    if not choice.runs(hosts, controller, records[controller.name]):
        return {}
    # A type that has left the cluster stays while it has a limit.
    limited = entries.limited_types(entries.wanted(settings))
    types = {kind.lower(): kind for kind in (*limited, *submit_rules.gpu_types(gres))}
    found: Options = {
        "AccountingStorageType": STORAGE,
        "AccountingStorageHost": records[controller.name].address,
        "AccountingStoragePort": _PORT,
        "AccountingStorageTRES": [GPU, *(f"{GPU}:{kind}" for kind in sorted(types.values()))],
    }
    if settings["accounting_require"] != "nothing":
        found["AccountingStorageEnforce"] = ["associations", "limits", "qos"]
    if submit_rules.needed(settings):
        found["JobSubmitPlugins"] = "lua"
    return found


def plan(host: Host, cluster: Cluster) -> AccountingPlan:
    if not applies(host, cluster):
        return AccountingPlan()
    settings = host.settings
    wanted, storage = entries.wanted(settings), DatabaseSettings.parse(settings)
    problems = [
        *database.problems(storage, host),
        *_config_problems(host, cluster),
        *_enforcement_problems(host, cluster, wanted),
        *_gpu_type_problems(host, cluster, wanted),
        *_qos_problems(cluster, wanted),
    ]
    if problems:
        raise InputError("\n".join(problems))
    planned = AccountingPlan(
        applies=True,
        packages=packages(host),
        request=_request(host, cluster, wanted, storage),
        warnings=list(_warnings(host, cluster, wanted)),
    )
    if storage.local and not database.has_mariadb(host):
        if RESTORING not in host.groups:  # the backup's database may have what the inventory only refers to
            accounting_records.refuse_unknown(wanted, accounting_records.new_cluster())
        planned.mariadb = database.new_mariadb(host)
        planned.packages.append("mariadb-server")
    if submit_rules.needed(settings):
        planned.submit_rules = submit_rules.lua_variables(settings, cluster.slurm.files["slurm.conf"])
        planned.lua_check = site_defaults.lua_check("accounting_require: account, or a limit on a GPU type,")
    return planned


def _request(host: Host, cluster: Cluster, wanted: WantedRecords, storage: DatabaseSettings) -> AccountingRequest:
    settings, slurm, login = host.settings, cluster.slurm.options, host.system.login_user
    lines = cluster.slurm.files["slurm.conf"].splitlines()
    client_lines = [line for line in lines if _OF_CLIENTS.fullmatch(line.partition("=")[0].lower())]
    return AccountingRequest(
        local=storage.local,
        conf=_slurmdbd_conf(settings, storage, slurm),
        owner=slurm.get("slurmuser", "root"),
        client_conf="".join(f"{line}\n" for line in client_lines),
        cluster=slurm["clustername"].lower(),
        state_folder=slurm.get("statesavelocation", "/var/spool"),
        enforced=bool(_enforced(cluster)),
        job_user=settings["gpuready_job_user"] or (DEFAULT_USER if login == "root" else login),
        wanted=wanted,
    )


def _slurmdbd_conf(settings: Settings, storage: DatabaseSettings, slurm: dict[str, str]) -> str:
    """Return it without the password."""
    ours: Options = {
        **{key: slurm.get(key.lower()) for key in _SHARED},
        "DbdHost": "localhost",
        "DbdPort": slurm.get("accountingstorageport", _PORT),
        "PidFile": "/run/slurmdbd/slurmdbd.pid",
        "Parameters": "PreserveCaseUser",  # or a user with a capital letter is never found
        "StorageType": "accounting_storage/mysql",
        "StorageHost": storage.host or "localhost",  # which means the server's socket
        "StoragePort": storage.port,
        "StorageLoc": storage.name,
        "StorageUser": storage.user,
    }
    lines = conftext.lines(conftext.merge(ours, settings["accounting_slurmdbd_conf"]))
    return HEADER + "".join(f"{line}\n" for line in lines)


def _config_problems(host: Host, cluster: Cluster) -> Iterator[str]:
    settings, slurm, record = host.settings, cluster.slurm.options, cluster.records[host.name]
    server = slurm.get("accountingstoragehost", "localhost")
    here = server in (record.address, "localhost") or server.partition(".")[0] == record.name
    if slurm.get("accountingstoragetype") != STORAGE or not here:
        yield (
            "accounting_enabled runs slurmdbd on the controller, and slurm_conf has another AccountingStorageType or "
            "AccountingStorageHost. Keep one of the two."
        )
    for key in settings["accounting_slurmdbd_conf"]:
        if instead := _SET_ELSEWHERE.get(str(key).lower()):
            yield f"accounting_slurmdbd_conf cannot set {key}. Use {instead}."
    digests = host.setup.digests
    if accounting_daemon.CONF in digests and DROP_IN not in digests and not settings["slurm_take_over"]:
        yield f"{accounting_daemon.CONF} is not ours. To replace it, keeping a copy, set slurm_take_over."


def _enforced(cluster: Cluster) -> set[str]:
    flags = set(cluster.slurm.options.get("accountingstorageenforce", "").lower().split(","))
    return flags & {"all", "associations", "limits", "qos", "safe", "wckeys"}


def _enforcement_problems(host: Host, cluster: Cluster, wanted: WantedRecords) -> Iterator[str]:
    settings, limited = host.settings, entries.limited(wanted)
    required, enforced = settings["accounting_require"], _enforced(cluster)
    if required != "nothing" and not enforced:
        yield f"accounting_require is {required}, and AccountingStorageEnforce in slurm_conf turns that off."
    elif limited and not enforced:
        yield (
            "Slurm enforces a GPU limit only where it also refuses the jobs of users who are in no account. "
            "To agree to that, set accounting_require to membership or account."
        )
    elif limited and not enforced & {"all", "limits", "safe"}:
        yield "The GPU limits would not hold: add limits to AccountingStorageEnforce in slurm_conf."
    if untracked := sorted(limited - _tracked(cluster.slurm.options)):
        yield f"The GPU limits would not hold: add {', '.join(untracked)} to AccountingStorageTRES in slurm_conf."
    if required == "account" and settings["profiles_account"]:
        yield "accounting_require: account refuses the jobs that profiles_account gives an account. Keep one."
    if required == "account" and submit_rules.sites_own(settings):
        yield (
            "accounting_require: account is a job_submit plugin, and slurm_conf has its own. Refuse the jobs there, "
            "and set membership."
        )


def _gpu_type_problems(host: Host, cluster: Cluster, wanted: WantedRecords) -> Iterator[str]:
    present = _types(cluster)
    for kind in entries.limited_types(wanted):
        known = kind in present or f"{GPU}:{kind}" in _tracked(host.slurm_options)
        if not known and not (cluster.provisional or cluster.faults):  # a driver's role may be about to bring it
            hint = suggestion(kind, present) or f" The types are: {', '.join(present) or 'none'}."
            yield f"A GPU limit names the type {kind}, which no node has.{hint}"


def _qos_problems(cluster: Cluster, wanted: WantedRecords) -> Iterator[str]:
    for line in slurm_text.conf_lines(cluster.slurm.files["slurm.conf"]):
        named = {qos for key in ("qos", "allowqos", "denyqos") for qos in line.get(key, "").lower().split(",")}
        for entry in wanted.qos:
            if entry.absent and entry.name in named:
                yield f"accounting_qos: {entry.name} has state: absent, and a partition names it."


def _tracked(slurm: dict[str, str]) -> set[str]:
    return set(slurm.get("accountingstoragetres", "").lower().split(","))


def _types(cluster: Cluster) -> list[str]:
    nodes = submit_rules.node_types(cluster.slurm.files["slurm.conf"])
    return sorted({kind.lower() for kinds in nodes.values() for kind in kinds})


def _warnings(host: Host, cluster: Cluster, wanted: WantedRecords) -> Iterator[str]:
    types = entries.limited_types(wanted)
    if gone := sorted(set(types) - set(_types(cluster))):
        yield f"No node has {', '.join(gone)}, so the GPU limits on that do nothing."
    if types and submit_rules.sites_own(host.settings):
        yield "A job that names no GPU type escapes the limits by type, unless your job_submit plugin refuses it."
    has_shares = any("Fairshare" in entry.fields for entry in wanted.entries)
    if has_shares and "priorityweightfairshare" not in cluster.slurm.options:
        yield "The accounts' and users' shares do nothing until you set `slurm_fair_share: true`."
    known = {*host.setup.users, *cluster.records[host.name].kept.users}  # the users role may be about to make some
    if strangers := sorted({user.name for user in wanted.users if not user.absent} - known):
        yield f"accounting_users: {host.name} has no user {', '.join(strangers)}."
