"""Faults that the job.* checks catch: the check, its status, a part of its message, and the damage."""

from gpuready.common.snapshot.trouble import NodeTrouble
from tests.checks.damage import assign, both
from tests.checks.evidence import burn_in
from tests.checks.evidence.burn_in import HUNG, verdict
from tests.checks.evidence.configuration import NO_MODULE, TWO_MASKS, batch_limit, on_amd, shells, step_has
from tests.checks.evidence.jobs import adds, edit, error, opens, step

FAULTS = [
    ("job.setup", "unknown", "nothing was tried", assign("setup", None)),
    ("job.launch", "fail", "does not end: /etc/prolog", assign("measured.trouble", NodeTrouble(["/etc/prolog"]))),
    ("job.launch", "fail", "jobs: Epilog error", assign("measured.trouble", NodeTrouble([], "Epilog error"))),
    ("job.rehearsal", "fail", "there: Disk quota exceeded", adds("no-gpu", step("write", "/s", "Disk quota exceeded"))),
    ("job.rehearsal", "fail", "hung or was ended", adds("no-gpu", step("write", "/scratch"))),
    ("job.rehearsal", "fail", "torch.compile", adds("no-gpu", step("load-code", "/tmp", "Operation not permitted"))),
    ("job.rehearsal", "fail", "srun from the submit host", assign("measured.srun_failure", "srun gave no answer")),
    ("job.rehearsal", "fail", "no task here", adds("multi-node", {"record": "tasks", "started": ["nv2"], "lines": []})),
    (
        "job.rehearsal",
        "fail",
        "messages of 1100 bytes",
        adds("multi-node", {"record": "lost", "node": "nv1", "sender": "nv2", "size": 1100}),
    ),
    (
        "job.rehearsal",
        "fail",
        "call it nv1.site",
        adds(
            "multi-node", {"record": "misnamed", "node": "nv1", "sender": "nv2", "full_name": "nv1.site", "error": "x"}
        ),
    ),
    ("job.modules", "fail", "cannot load the modules gpu", shells(failing_modules={"gpu": "syntax error"})),
    ("job.visibility", "fail", "no GPU can open /dev/nvidia0", opens("no-gpu", nvidia0="opened")),
    ("job.visibility", "fail", "can open /dev/nvidia0, /dev/nvidia1", opens("one-gpu", nvidia1="opened")),
    (
        "job.visibility",
        "fail",
        "given /dev/nvidia0 opens /dev/nvidia1",
        opens("one-gpu", nvidia0="EPERM", nvidia1="opened"),
    ),
    ("job.visibility", "fail", "can open no GPU", opens("one-gpu", nvidia0="EPERM")),
    ("job.visibility", "fail", "may not open /dev/nvidiactl", opens("one-gpu", nvidiactl="EACCES")),
    ("job.visibility", "fail", "(ENXIO)", opens("one-gpu", nvidia0="ENXIO")),
    (
        "job.visibility",
        "fail",
        "HIP_VISIBLE_DEVICES=1 hides",
        lambda n: n.runs[2].records[0]["variables"].update(HIP_VISIBLE_DEVICES="1"),
    ),
    ("job.visibility", "fail", "reported nothing", assign("runs.1.records", [])),
    ("job.visibility", "warn", "only GPU 0", assign("runs.2.outcome", "not-run")),
    ("job.limits", "fail", "under sbatch, a job may lock only 64 KiB", batch_limit(memlock="65536")),
    ("job.limits", "fail", "under srun, a job may lock only 8192", step_has("limit", "memlock 8388608", "nofile 9999")),
    ("job.limits", "warn", "may open only 1024 files", batch_limit(nofile="1024")),
    ("job.limits", "fail", "may open only 256 files", batch_limit(nofile="256")),
    ("job.masks", "fail", "CUDA_VISIBLE_DEVICES=1 points past", TWO_MASKS),
    ("job.masks", "warn", "both", both(on_amd, step_has("mask", "ROCR_VISIBLE_DEVICES=0", "HIP_VISIBLE_DEVICES=0"))),
    ("job.modules", "fail", "is not found", NO_MODULE),
    ("job.modules", "warn", "bash -l", shells(module_inherited="absent", module_plain="absent")),
    ("job.modules", "unknown", "ended before", lambda node: node.runs[0].records.pop()),
    ("job.conda", "warn", "cannot activate", shells(conda="Run 'conda init' before 'conda activate'")),
    ("job.single_gpu", "fail", "fell back to the CPU", edit("single-gpu", "result", device="cpu")),
    ("job.single_gpu", "fail", "did not fall", edit("single-gpu", "result", last_loss=float("nan"))),
    (
        "job.single_gpu",
        "unknown",
        "Priority",
        both(assign("runs.3.outcome", "not-run"), assign("runs.3.reason", "Priority")),
    ),
    ("job.single_gpu", "unknown", "malformed", lambda node: node.runs[3].records[-1].pop("world")),
    ("job.single_node", "fail", "wrong sums", edit("single-node", "result", wrong_sums=1)),
    ("job.single_node", "fail", "different weights", edit("single-node", "result", weights="x")),
    ("job.single_node", "fail", "1 of 2 ranks", lambda node: node.runs[4].records.pop()),
    ("job.single_node", "fail", "ran out of time", assign("runs.4.outcome", "timed-out")),
    (
        "job.single_node",
        "fail",
        "rank 1 returned wrong matrix products",
        burn_in.edit("single-node", "result", wrong_products=1),
    ),
    (
        "job.multi_node",
        "unknown",
        "was not started",
        adds("multi-node", {"record": "lost", "node": "nv2", "sender": "nv1", "size": 1100}),
    ),
    ("job.multi_node", "fail", "world size was 2, not 4", edit("multi-node", "result", world=2)),
    (
        "job.multi_node",
        "fail",
        "no node can connect",
        both(
            error("multi-node", "nv1", "Connection closed by peer"),
            adds("multi-node", {"record": "closed", "node": "nv2", "sender": "nv1", "error": "timed out"}),
            adds("multi-node", {"record": "closed", "node": "nv1", "sender": "nv2", "error": "timed out"}),
        ),
    ),
    ("job.multi_node", "fail", "its share", edit("multi-node", "result", 0, host="nv2")),
    ("job.multi_node", "fail", "rank 3 failed: ECC", error("multi-node", "nv1", "ECC")),
    (
        "job.multi_node",
        "unknown",
        "failed on nv2",
        both(error("multi-node", "nv1", "Connection closed by peer"), error("multi-node", "nv2", "ECC")),
    ),
    ("job.multi_node", "fail", "rank 0 returned wrong sums", burn_in.edit("multi-node", "result", 0, wrong_sums=2)),
    ("job.multi_node", "unknown", "a rank on nv2", burn_in.edit("multi-node", "result", wrong_products=1)),
    ("job.multi_node", "fail", "this node hang", both(HUNG, verdict("multi-node", "faulty", "hang"))),
    ("job.multi_node", "fail", "these two nodes hang", both(HUNG, verdict("multi-node", "pair", "hang"))),
    ("job.multi_node", "unknown", "undecided", both(HUNG, verdict("multi-node", "undecided", "hang"))),
    ("job.multi_node", "unknown", "repeated", both(HUNG, verdict("multi-node", "transient", "hang"))),
]
