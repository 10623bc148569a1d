"""Checks: pure functions of snapshots, job reports and what the inventory declares."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpuready.checks import hardware
from gpuready.checks.model import FAIL, PASS, SKIP, UNKNOWN, WARN, Check, Finding, Fleet, Node, Result, check


@check("node.reachable", fix="Check that the host is up, takes your ssh key, and has Python 3.9 or later.")
def reachable(node: Node) -> Iterator[Finding]:
    """Nothing is known about a node that gives no snapshot."""
    if node.snapshot:
        yield Finding(PASS, "answered")
    elif "pam_slurm_adopt" in (node.error or ""):
        fix = "Only admins may ssh to a node where they have no job. Connect as one, or check with --via slurm."
        yield Finding(UNKNOWN, f"no snapshot: {node.error}", fix=fix)
    else:
        yield Finding(UNKNOWN, f"no snapshot: {node.error}", fix=node.error_fix)


def compare(nodes: list[Node]) -> None:
    """Let the nodes know of each other."""
    hardware.compare_peers(nodes)
    fleet = Fleet(node for node in nodes if node.snapshot)
    for node in nodes:
        node.fleet = fleet


def judge(which: Check, node: Node) -> list[Result]:
    """Return a check's results for a node. One that gave no snapshot has a single result in all."""
    if not node.snapshot and which is not reachable:
        return []
    try:
        return [_result(which, node, finding) for finding in which.judge(node)]
    except (Exception, SystemExit) as error:  # one check, which may be a site's, must not cost the whole report
        fix = "Mend the check." if which.id.startswith("site.") else "Report this, with the snapshot."
        return [_result(which, node, Finding(UNKNOWN, f"the evidence is malformed: {error!r}", fix=fix))]


def _result(which: Check, node: Node, finding: Finding) -> Result:
    if finding.status not in (PASS, WARN, FAIL, UNKNOWN, SKIP):
        raise ValueError(f"{finding.status} is no status")
    finding = replace(  # a site's check may give numbers
        finding,
        message=str(finding.message),
        subject=None if finding.subject is None else str(finding.subject),
        evidence=[finding.evidence] if isinstance(finding.evidence, str) else list(map(str, finding.evidence)),
    )
    problem = finding.status in (WARN, FAIL, UNKNOWN)
    reasons = [
        waiver.reason
        for waiver in node.declared.waivers
        if waiver.check == which.id
        and waiver.subject in (None, finding.subject)
        and (waiver.match or "") in finding.message
    ]
    waiver = reasons[0] if reasons and (problem or finding.not_checked) else None
    return Result(
        check=which.id,
        host=node.name,
        subject=finding.subject,
        peers=finding.peers,
        status=finding.status,
        waived=bool(waiver),
        message=finding.message,
        evidence=finding.evidence,
        fix=(finding.fix or which.fix) if problem else None,
        not_checked=finding.not_checked,
        see=finding.see,
        waiver=waiver,
        drain=finding.drain,
    )
