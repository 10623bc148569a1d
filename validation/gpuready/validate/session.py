"""One validation. The command line and pytest are thin fronts on this."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import signal
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from gpuready import checks
from gpuready.checks import registry, site
from gpuready.checks.model import LEVELS, QUICK, SMOKE, UNKNOWN, Check, Finding, Node, Result, count
from gpuready.checks.node.reachable import reachable
from gpuready.common.errors import InputError
from gpuready.inventory import hostlist
from gpuready.validate.fleet import hosts as host_specs
from gpuready.validate.fleet import slurm_nodes
from gpuready.validate.fleet.access import Access
from gpuready.validate.fleet.target import Target, choose_who_asks_for_the_cluster
from gpuready.validate.fleet.transport import in_parallel
from gpuready.validate.jobs import baseline
from gpuready.validate.jobs.model import JobOptions
from gpuready.validate.report import Link, Report, files

Pair = tuple[Check, str]  # a check and a host


class Session:
    def __init__(
        self,
        targets: list[Target],
        values: dict[str, Any],
        say: Callable[[str], None],
        sources: Sequence[str] = (),
        ssh_options: Sequence[str] = (),
    ) -> None:
        """`values` has those of `options.OPTIONS`, named with underscores. No host is contacted yet."""
        self.targets = {target.name: target for target in targets}
        self.values, self.say = values, say
        self.level = values["level"] or SMOKE
        self.jobs = JobOptions(**{field.name: values[field.name] for field in dataclasses.fields(JobOptions)})
        for target in targets:
            target.job_user = self.jobs.job_user or target.job_user
        _check_job_options(self.jobs, targets)
        if values["via"] or all(target.transport.local for target in targets):
            self.jobs = _with_absolute_paths(self.jobs)
        files.refuse_unwritable(values)
        baseline.load(self.jobs.baseline, self.level)  # refuse a bad one before any job runs
        self.submit = slurm_nodes.here() if values["via"] else None
        if self.jobs.submit_host:
            self.submit, *more = host_specs.resolve(self.jobs.submit_host, sources, ssh_options, Access.of(values))
            if more:
                raise InputError(f"The submit host must be one host, and {self.jobs.submit_host} is several.")
        own = site.load([*values["site_checks"], *(p for t in targets for p in t.site_checks)], registry.CHECKS)
        self.checks = [*registry.CHECKS, *own]
        self._declare(targets)
        choose_who_asks_for_the_cluster(targets)

    def _declare(self, targets: list[Target]) -> None:
        """What the options say beats the inventory."""
        values = self.values
        expect = site.expectation(site.settings("expect", values["expect"]))
        thresholds = site.thresholds("--threshold", site.settings("threshold", values["threshold"]), self.checks)
        waived = site.settings("waive", values["waive"], several=False)
        waivers = site.waivers("--waive", ({"check": c, "reason": r} for c, r in waived.items()), self.checks)
        for declared in (target.declared for target in targets):
            declared.simulated |= values["simulated"]
            declared.reservation = values["reservation"]
            declared.thresholds, declared.waivers = {**declared.thresholds, **thresholds}, waivers + declared.waivers
            if not declared.groups or "slurm_compute" in declared.groups:
                declared.expect = {**declared.expect, **expect}

    def pairs(self) -> list[Pair]:
        """Return everything that this level checks."""
        wanted = [check for check in self.checks if LEVELS.index(check.level) <= LEVELS.index(self.level)]
        return [(check, host) for check in wanted for host in self.targets]

    @cached_property
    def nodes(self) -> dict[str, Node]:
        self.say(f"Gathering snapshots from {count(len(self.targets), 'host')}: {hostlist.fold(self.targets)}")
        return self.use(in_parallel(lambda target: target.gather(self.values["timeout"]), self.targets.values()))

    def use(self, nodes: list[Node]) -> dict[str, Node]:
        """Take these nodes' evidence. Called from outside, it stands in for gathering."""
        checks.compare(nodes)
        self.nodes = {node.name: node for node in nodes}
        return self.nodes

    def run_jobs(self, pairs: Iterable[Pair]) -> None:
        """Run the jobs whose results these checks read."""
        wanted: dict[str, set[str]] = {}
        for check, host in pairs:
            if check.level != QUICK:
                wanted.setdefault(host, set()).update(check.jobs)
        if wanted:
            from gpuready.validate.jobs.smoke import Smoke  # a quick check needs none of the jobs' code

            with termination_as_interrupt():
                Smoke(list(self.nodes.values()), self.targets, self.submit, self.jobs, self.say).run(wanted)

    def judge(self, check: Check, host: str, selected: Container[Pair] | None = None) -> list[Result]:
        """A skip that stands on the failure of a check that is not selected gives way to that failure."""
        node = self.nodes[host]
        results = checks.judge(_mark_waived_skips_unchecked(check) if node.declared.waivers else check, node)
        causes = {result.see for result in results} if results else {reachable.id}
        for cause in (registry.BY_ID[name] for name in causes if name):
            if selected is not None and (cause, host) not in selected:
                results += [result for result in self.judge(cause, host, selected) if result.blocks]
        return self.targets[host].amend(check, node, results)

    def finish(self, judged: dict[Pair, list[Result]], selected: Container[Pair] | None = None) -> Report:
        """Make the report, and write its files. By default, what was judged was selected."""
        results: list[Result] = []
        left_out = []
        for check, host in self.pairs():
            if (check, host) in judged:
                results += judged[check, host]
            elif selected is not None and (check, host) in selected:
                cut = Result(
                    check.id, host, None, [], UNKNOWN, False, "the run ended before this check", [], "Run again."
                )
                results.append(cut)
            else:
                left_out.append((check.id, host))
        simulated = [name for name, target in self.targets.items() if target.declared.simulated]
        figures = [figure for node in (self.nodes.values() if judged else ()) for figure in node.figures]
        report = Report(
            self.level, list(self.targets), simulated, _distinct(results), left_out, self.values["strict"], figures
        )
        report.controllers = [node.name for node in (self.nodes.values() if judged else ()) if _is_controller(node)]
        for node in self.nodes.values() if judged else ():
            report.links += [Link(node.name, p.name, p.rail, p.gbps, p.least) for p in node.measured.ports]
        files.write(report, self.values)
        return report

    def run(self) -> Report:
        self.run_jobs(self.pairs())
        return self.finish({pair: self.judge(*pair) for pair in self.pairs()})


def _distinct(results: list[Result]) -> list[Result]:
    """Several checks may give way to one failure, and several hosts may report the same of the cluster."""
    similar: dict[tuple[object, ...], list[Result]] = {}
    distinct = []
    for result in results:
        earlier = similar.setdefault((result.check, result.host, result.subject, result.message), [])
        if result not in earlier:
            earlier.append(result)
            distinct.append(result)
    return distinct


def _is_controller(node: Node) -> bool:
    """With no inventory, a controller whose daemon has stopped is still known by its enabled unit."""
    if node.declared.groups or not node.snapshot:
        return "slurm_control" in node.declared.groups
    unit = node.seen.unit("slurmctld")
    return bool(unit.active or unit.enabled)


def _check_job_options(options: JobOptions, targets: list[Target]) -> None:
    if "root" in (options.job_user, *(target.job_user for target in targets)):
        raise InputError("The job user must be an ordinary one: root passes checks that users would fail.")
    if options.work_dir and (not options.work_dir.startswith("/") or "\\" in options.work_dir):
        raise InputError(f"The work folder must be an absolute path with no backslash, not {options.work_dir!r}.")
    if options.runtime and not options.image:
        raise InputError("A runtime is for a container, so name an image too.")


def _with_absolute_paths(options: JobOptions) -> JobOptions:
    """The user names files from this folder, and from this shell's PATH, and the jobs run with others."""
    if options.image and os.path.exists(options.image):
        return dataclasses.replace(options, image=os.path.abspath(options.image))
    if not options.image and options.python and "/" in options.python:
        return dataclasses.replace(options, python=os.path.abspath(options.python))
    if not options.image and not options.module and options.python and (found := shutil.which(options.python)):
        return dataclasses.replace(options, python=os.path.abspath(found))
    return options


def _mark_waived_skips_unchecked(check: Check) -> Check:
    """Return the check, with its skips behind a waived failure as not checked: nothing else blocks for them."""

    def judge(node: Node) -> Iterator[Finding]:
        for finding in check.judge(node):
            hidden = finding.see and _is_waived(finding.see, node, {check.id})
            yield dataclasses.replace(finding, not_checked=True) if hidden else finding

    return dataclasses.replace(check, judge=judge) if check is not reachable else check


def _is_waived(cause: str, node: Node, visited: set[str]) -> bool:
    results, visited = checks.judge(registry.BY_ID[cause], node), visited | {cause}
    if any(result.blocks for result in results):
        return False
    further = {result.see for result in results if result.see} - visited
    return any(result.waived for result in results) or any(_is_waived(each, node, visited) for each in further)


@contextlib.contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """Let `timeout` and a closed terminal cancel our jobs, as Ctrl-C does."""
    ours = [signal.SIGTERM, signal.SIGHUP] if threading.current_thread() is threading.main_thread() else []
    ours = [number for number in ours if signal.getsignal(number) == signal.SIG_DFL]  # respect nohup
    for number in ours:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
