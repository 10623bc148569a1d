"""What keeps the whole cluster from accepting or scheduling jobs. It is reported on one host."""

from __future__ import annotations

from collections.abc import Iterator

from gpuready.checks.model import FAIL, PASS, SKIP, WARN, Finding, Node, check
from gpuready.checks.slurm import partitions
from gpuready.checks.slurm import rules as cluster_rules
from gpuready.common.snapshot.scheduling import ClusterRules

_NEARLY_FULL = 0.9


@check("slurm.scheduler", fix="Correct slurm.conf, and run `scontrol reconfigure`.")
def scheduler(node: Node) -> Iterator[Finding]:
    """With every node healthy, the controller may still refuse all jobs, or never start one."""
    rules = cluster_rules.of_cluster(node)
    if isinstance(rules, Finding):
        yield rules
    elif cluster_rules.witness(node) not in (node, None):
        yield Finding(SKIP, "another host answers for the whole cluster")
    else:
        found = [
            *_schedulers(rules),
            *_queue(rules),
            *_default_partition(rules),
            *_time_limits(rules),
            *_accounting(rules),
        ]
        yield from found or [Finding(PASS, "the controller accepts and schedules jobs")]


def _schedulers(rules: ClusterRules) -> Iterator[Finding]:
    parameters = rules.options.get("schedulerparameters", "").lower().split(",")
    backfills = rules.options.get("schedulertype") == "sched/backfill" and "bf_interval=-1" not in parameters
    if "sched_interval=-1" in parameters and not backfills:
        message = "scheduling is switched off: SchedulerParameters has sched_interval=-1, and nothing backfills"
        fix = "Take sched_interval=-1 out of SchedulerParameters, and run `scontrol reconfigure`."
        yield Finding(FAIL, message, "SchedulerParameters", fix=fix)


def _queue(rules: ClusterRules) -> Iterator[Finding]:
    limit = int(rules.options.get("maxjobcount", 0))
    if rules.job_count is None or not limit:
        return
    fix = "Raise MaxJobCount and restart slurmctld, or cancel waiting jobs. An ended job counts for MinJobAge."
    evidence = [f"slurmctld holds {rules.job_count} jobs"]
    if rules.job_count + 1 >= limit:  # Slurm refuses the job that would reach it
        yield Finding(
            FAIL, f"the queue is full (MaxJobCount={limit}), so no job is accepted", "MaxJobCount", evidence, fix
        )
    elif rules.job_count >= limit * _NEARLY_FULL:
        yield Finding(WARN, f"the queue is nearly full (MaxJobCount={limit})", "MaxJobCount", evidence, fix)


def _default_partition(rules: ClusterRules) -> Iterator[Finding]:
    """Where no partition is open, slurm.partition says so for each node."""
    closed = {name: partitions.obstacle(fields, rules) for name, fields in rules.partitions.items()}
    usable = [name for name in closed if not closed[name] and rules.partitions[name].get("totalnodes") != "0"]
    default = next((name for name, fields in rules.partitions.items() if fields.get("default") == "YES"), None)
    if not usable or default in usable or cluster_rules.may_rewrite_jobs(rules):
        return
    fix = f"Set Default=YES on a partition such as {usable[0]}: in slurm.conf, or `default` in `slurm_partitions`."
    if default is None:
        yield Finding(WARN, "there is no default partition, so a job that names none is refused", fix=fix)
    elif found := closed[default]:
        message = f"the default partition {default} {found.what}, so a job that names none does not run"
        yield Finding(FAIL, message, default, fix=found.fix(default))
    else:
        yield Finding(FAIL, f"the default partition {default} has no nodes", default, fix=fix)


def _time_limits(rules: ClusterRules) -> Iterator[Finding]:
    limits = [fields.get("maxtime", "") for fields in rules.partitions.values()]
    if limits and all(limit.startswith("00:") for limit in limits):
        fix = "Raise MaxTime on a partition, in slurm.conf or `slurm_partitions`."
        yield Finding(WARN, f"no partition lets a job run for an hour: MaxTime is {max(limits)}", "MaxTime", fix=fix)


def _accounting(rules: ClusterRules) -> Iterator[Finding]:
    if not (found := rules.accounting):
        return
    enforced = f"AccountingStorageEnforce={rules.options.get('accountingstorageenforce')}"
    if found.database_error:  # slurmctld goes on with its copy
        host = rules.options.get("accountingstoragehost", "its host")
        fix = f"Start slurmdbd and its database on {host}; `journalctl -u slurmdbd` there says why it stopped."
        message = "slurmdbd does not answer, so sacct does not work. Jobs still run"
        if "associations" in enforced:
            message = "slurmdbd does not answer, so only the users whom the controller already knows can submit"
        yield Finding(WARN, message, "slurmdbd", [found.database_error, enforced], fix)
    if found.user and not found.associations:
        fix = f"Add the user to `accounting_users`, or run `sacctmgr add user {found.user} account=ACCOUNT`."
        yield Finding(FAIL, f"Slurm refuses the jobs of {found.user}, who has no account", found.user, [enforced], fix)
    elif found.user and all(found.associations):  # not certain, as a QOS may override them
        limits = sorted({limit for each in found.associations for limit in each})
        fix = f"Raise the limit with `sacctmgr modify user {found.user} set`, or on the user's account."
        yield Finding(WARN, f"the limits of {found.user} admit no GPU job: {' '.join(limits)}", found.user, fix=fix)
    if found.qos and all(found.qos.values()):
        said = "; ".join(f"{name} has {' '.join(limits)}" for name, limits in found.qos.items())
        fix = "Raise the limit with `sacctmgr modify qos NAME set`. The value -1 removes it."
        yield Finding(FAIL, f"no QOS admits a GPU job: {said}", "QOS", fix=fix)
