"""Run with the release's code and test helpers: leave in a directory what its users would have, and its interface."""

import argparse
import json
import sys
from pathlib import Path

import yaml

from gpuready import checks, cli, serde, snapshot, state, variables
from gpuready.checks.registry import CHECKS
from gpuready.lab.faults import FAULTS
from gpuready.plan import cluster
from gpuready.report import Report
from tests import builders
from tests.checks import test_checks
from tests.report import samples

OUT = Path(sys.argv[1])


def save(name, data):
    (OUT / name).write_text(json.dumps(data))


def usages(parser, command):
    """Yield each command with each of its flags, and with each choice of that flag."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from usages(inner, [*command, name])
        for flag in action.option_strings:
            yield {"command": command, "flag": flag, "choices": list(action.choices or [])}


def save_interface():
    interface = {
        "variables": variables.spec(),
        "checks": [check.id for check in CHECKS],
        "thresholds": [threshold.name for check in CHECKS for threshold in check.thresholds],
        "faults": list(FAULTS),
        "usages": list(usages(cli.parser(), [])),
    }
    save("interface.json", interface)


def save_cluster():
    (OUT / "built.def").write_text("Bootstrap: docker\nFrom: debian:13\n")
    (OUT / "built.txt").write_text("copied into the image\n")
    hosts = builders.cluster_hosts(**yaml.safe_load(Path(__file__).with_name("settings.yml").read_text()))
    for host in hosts:
        host.seen.paths["/sw"] = snapshot.Path(True, shared=True)
    stored = state.State(OUT / ".gpuready")
    stored.generate_password("accounting_database_password")
    stored.store_pin("registry.example.org/ml/torch:2.12", f"sha256:{'1' * 64}")
    planned = cluster.plan(hosts, stored, inventory_folder=OUT)
    stored.store_records(planned.records)
    stored.store_munge_key(b"k" * 1024)
    save("slurm.json", planned.slurm.files)
    roles = ("apptainer", "images", "profiles", "environments")
    files = {host.name: [f for role in roles for f in cluster.PLANNERS[role](host, planned)["files"]] for host in hosts}
    save("files.json", files)


def save_evidence():
    node = test_checks.node.__wrapped__()  # a healthy node, with every part that the probe reads
    save("snapshot.json", serde.dump(node.snapshot))
    save("report.json", Report("smoke", [node.name], [], [r for c in CHECKS for r in checks.judge(c, node)]).to_json())
    save("burn-in.json", samples.large(4).to_json())


save_interface()
save_cluster()
save_evidence()
