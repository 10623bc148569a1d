"""Training on one GPU, on a whole node, and across nodes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpuready.checks.evidence import CLEARED, FAULTY, UNDECIDED
from gpuready.checks.model import (
    FAIL,
    MULTI_NODE,
    PASS,
    SINGLE_GPU,
    SINGLE_NODE,
    SMOKE,
    UNKNOWN,
    WARN,
    Finding,
    Node,
    Run,
    RunOutcome,
    check,
    count,
)
from gpuready.checks.shared import failures, ranks, runs
from gpuready.checks.torch.build import with_torch_advice

_LOG_FIX = "Read the log lines; the checks of the layers below usually name the cause."


def trained(node: Node, kind: str) -> Iterator[Finding]:
    own = node.runs_of(kind)
    if finding := runs.why_none_ran(node, own):
        yield finding
        return
    findings = []
    for run in own:
        findings += _findings(node, run) if runs.took_place(run) else [runs.not_started(run)]
    yield from {(finding.message, finding.subject): finding for finding in findings}.values()
    covered = {record["gpus"] for run in own for record in run.reported("allocation")}
    if kind == SINGLE_GPU and all(finding.status == PASS for finding in findings) and 0 < len(covered) < len(own):
        message = f"the jobs reached {len(covered)} of {len(own)} MIG instances"
        yield Finding(WARN, message, fix="Check again when the node is idle.")


def _findings(node: Node, run: Run) -> list[Finding]:
    """A job across nodes fails on all of them. Only isolation can say whose fault it is."""
    finding, named = _judge(node, run), ranks.wrong_number_findings(node, run)
    verdict = node.measured.verdicts.get(MULTI_NODE) if run.kind == MULTI_NODE else None
    undecided = not named and finding.status != PASS and (not verdict or verdict.state == UNDECIDED)
    if undecided and (closed := _closed_to_peers(node, run)):
        return [closed]
    if named or not verdict or finding.status == PASS:
        return named or [finding]
    diagnosis = failures.diagnosis_of(run, node.seen.host)
    isolated = ranks.verdict_finding(verdict, list(dict.fromkeys(finding.evidence[:6] + run.log[-1:])), diagnosis)
    if verdict.state == CLEARED:  # of this environment's job too, if it had the same bad node
        return [isolated if set(verdict.others) & set(run.hosts) else finding]
    causes = {error["host"] for error in failures.own_errors(run)}
    if verdict.state == UNDECIDED and causes:  # a rank's own error says more
        return [finding]
    if verdict.state == UNDECIDED:  # a fault that another check finds on one of them may explain it
        isolated.peers = finding.peers
    if verdict.state == FAULTY and node.seen.host in causes:
        isolated.message, isolated.fix = finding.message, finding.fix or _LOG_FIX
    return [isolated]


def _closed_to_peers(node: Node, run: Run) -> Finding | None:
    """Only where every pair fails alike. Otherwise a sound node would be blamed for its partner."""
    closed, number = run.reported("closed"), len(run.hosts)
    if not closed or len(closed) < number * (number - 1):
        return None
    evidence = [f"{record['sender']} to {record['node']}: {record['error']}" for record in closed[:6]]
    fix = (
        "Let the compute nodes reach each other on all TCP ports, by their host names: look for a firewall or a route."
    )
    peers = [host for host in run.hosts if host != node.name]
    return Finding(FAIL, "Slurm starts the tasks, but no node can connect to another's", None, evidence, fix, peers)


def failure(node: Node, run: Run) -> Finding | None:
    """Return the finding for a job that did not reach its end."""
    peers = [host for host in run.hosts if host != node.name]
    if run.reported("lost"):
        message = "the training was not started, as large messages between its nodes are lost"
        return Finding(UNKNOWN, message, fix="See job.rehearsal.", peers=peers)
    error = failures.main_error(run, node.seen.host)
    if not error and run.outcome == RunOutcome.COMPLETED:
        return None
    own_error = error and not failures.is_echo(error)
    if error and own_error and peers and error["host"] != node.seen.host:
        message = f"the job failed on {error['host']}"
        return Finding(UNKNOWN, message, None, [error["message"]], "Mend that node first.", peers)
    if error:
        what = f"rank {error['rank']} failed"
    else:
        what = "the job ran out of time" if run.outcome == RunOutcome.TIMED_OUT else "the job failed"
    finding = with_torch_advice(node, failures.explain(FAIL, what, run, node.seen.host))
    finding.peers = peers
    only_silence = not own_error and (error or run.outcome == RunOutcome.TIMED_OUT)
    if only_silence and finding.fix == failures.UNKNOWN_FIX:  # nothing speaks against the check's usual fix
        finding.fix = None
    return finding


def _judge(node: Node, run: Run) -> Finding:
    if finding := failure(node, run):
        return finding
    peers, results = [host for host in run.hosts if host != node.name], run.reported("result")
    if peers and (wrong := ranks.ranks_with_wrong_numbers(run)):
        message = f"a rank on {wrong[0][0]['host']} returned wrong numbers"
        return Finding(UNKNOWN, message, peers=peers, fix="Mend that node first.")
    if problem := _wrong_result(node, run, results):
        evidence = [", ".join(f"{key} {value}" for key, value in r.items() if key != "record") for r in results]
        return Finding(FAIL, problem, evidence=evidence or run.log, peers=peers)
    first = min(results, key=lambda result: result["rank"])
    where = f" on {len(run.hosts)} nodes" if peers else ""
    evidence = [f"loss {first['first_loss']:.3f} to {first['last_loss']:.3f}", f"weights {first['weights']}"]
    if run.job_id:
        evidence.append(f"job {run.job_id}")
    message = f"{count(run.ranks, 'rank')}{where} trained over {first['backend']}"
    return Finding(PASS, message, evidence=evidence, peers=peers)


def _wrong_result(node: Node, run: Run, results: list[dict[str, Any]]) -> str | None:
    if sorted(result["rank"] for result in results) != list(range(run.ranks)):
        return f"{len(results)} of {count(run.ranks, 'rank')} reported a result"
    if worlds := {result["world"] for result in results} - {run.ranks}:
        return f"the world size was {min(worlds)}, not {run.ranks}"
    if sum(result["host"] == node.seen.host for result in results) != run.ranks // len(run.hosts):
        return "the node did not run its share of the ranks"
    if not node.declared.simulated and any(result["device"] != "cuda" for result in results):
        return "the workload fell back to the CPU"
    if any(result["wrong_sums"] for result in results):
        return "an all-reduce gave wrong sums"
    if not all(result["last_loss"] < result["first_loss"] / 2 for result in results):  # NaN fails too
        return "the loss did not fall"
    if len({result["weights"] for result in results}) > 1:
        return "the ranks ended with different weights"
    return None


@check("job.single_gpu", level=SMOKE, jobs=(SINGLE_GPU,), fix=_LOG_FIX)
def single_gpu(node: Node) -> Iterator[Finding]:
    """An ordinary user's job must be able to train on one GPU."""
    return trained(node, SINGLE_GPU)


@check("job.single_node", level=SMOKE, jobs=(SINGLE_NODE,), fix=_LOG_FIX)
def single_node(node: Node) -> Iterator[Finding]:
    """torchrun --standalone must train on all of a node's GPUs."""
    return trained(node, SINGLE_NODE)


@check(
    "job.multi_node",
    level=SMOKE,
    jobs=(MULTI_NODE,),
    thresholds=(ranks.HANG_MARGIN,),
    fix="Check that the nodes resolve each other's names and can reach each other on all TCP ports.",
)
def multi_node(node: Node) -> Iterator[Finding]:
    """torchrun must train across like nodes, with c10d rendezvous."""
    return trained(node, MULTI_NODE)
