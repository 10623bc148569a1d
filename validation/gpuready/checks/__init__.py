"""Checks: pure functions of snapshots, job reports and what the inventory declares.

Each directory holds the checks whose ids start with its name, so gpu.ecc is in gpu/. The exception is shared/, which
has their helpers. The modules beside this one are the machinery: model.py and evidence.py are what checks are given
and return, the two registries list them, and site.py loads a site's own.
"""

from __future__ import annotations

from gpuready.checks.model import FAIL, UNKNOWN, WARN, Check, Finding, Fleet, Node, Result, Status
from gpuready.checks.node.reachable import reachable
from gpuready.checks.shared.like_nodes import compare_gpu_counts
from gpuready.common import pci_address
from gpuready.common.snapshot.declaration import Waiver

_STATUSES = tuple(Status)


def compare(nodes: list[Node]) -> None:
    """Let the nodes know of each other."""
    compare_gpu_counts(nodes)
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


def _covers(waiver: Waiver, result: Result) -> bool:
    if waiver.subject is not None and (
        result.subject is None or _subject_key(waiver.subject) != _subject_key(result.subject)
    ):
        return False
    text = waiver.match or ""
    return text in result.message or pci_address.respell(text) in pci_address.respell(result.message)


def _subject_key(subject: str) -> str:
    return pci_address.parse(subject) or pci_address.respell(subject.strip()).lower()


def _result(which: Check, node: Node, finding: Finding) -> Result:
    if finding.status not in _STATUSES:
        raise ValueError(f"{finding.status} is no status")
    problem = finding.status in (WARN, FAIL, UNKNOWN)
    result = Result(  # a site's check may give numbers for text
        check=which.id,
        host=node.name,
        subject=None if finding.subject is None else str(finding.subject),
        peers=finding.peers,
        status=finding.status,
        waived=False,
        message=str(finding.message),
        evidence=[finding.evidence] if isinstance(finding.evidence, str) else list(map(str, finding.evidence)),
        fix=(finding.fix or which.fix) if problem else None,
        not_checked=finding.not_checked,
        see=finding.see,
        drain=finding.drain,
    )
    if problem or finding.not_checked:
        covering = (waiver for waiver in node.declared.waivers if waiver.check == which.id and _covers(waiver, result))
        result.waiver = next((waiver.reason for waiver in covering), None)
        result.waived = bool(result.waiver)
    return result
