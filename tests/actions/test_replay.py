"""site.yml through the benchmark's connection, which runs nothing: what a prepared node is still asked."""

import json

import pytest

from gpuready.common import serde
from gpuready.node.steps import Progress
from tests.benchmarks.replay import plays
from tests.roles.test_collection import playbook

pytestmark = pytest.mark.slow

PROBE, SHORT_PROBE = "gpuready.node.file_survey.with_snapshot", "gpuready.probe.snapshot_json"
STEPS = "gpuready.node.steps.take"
DECLARED = "/etc/gpuready/declared.json"


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    return plays.prepared(tmp_path_factory.mktemp("replay"), nodes=2)


def test_a_prepared_node_is_sent_no_file(inventory):
    commands = plays.play(inventory, f"--limit={plays.NODE}", "--diff").commands
    assert commands == [PROBE, SHORT_PROBE, SHORT_PROBE, "connected as", STEPS, STEPS]


def test_files_go_to_the_module_if_one_differs_or_the_host_may_have_changed(inventory, tmp_path):
    answers = inventory.with_name("answers") / plays.NODE
    first_run = map(json.loads, (answers.with_name("gpu0001") / "written").read_text().splitlines())
    content = next(each["content"] for sent in first_run for each in sent["files"] if each["path"] == DECLARED)
    entry = {"path": DECLARED, "content": content}
    same = {"gpuready.cluster.files": {"files": [entry]}}
    probe = {"gpuready.cluster.probe": {}}
    steps = {"gpuready.cluster.steps": {"steps": [{"step": "StartTestContainer"}]}}
    command = {"gpuready.cluster.run": {"argv": ["true"]}, "ignore_errors": True}  # it has no answer, and so fails
    sent = f"files {DECLARED}"

    def commands(*tasks):
        (answers / "commands").write_text("")
        (tmp_path / "play.yml").write_text(json.dumps([{"hosts": plays.NODE, "gather_facts": False, "tasks": tasks}]))
        status, output = playbook(inventory, tmp_path / "play.yml", **plays.ENVIRONMENT)
        assert status == 0, output
        return [name for name in (answers / "commands").read_text().splitlines() if name != STEPS]

    other = {"gpuready.cluster.files": {"files": [{**entry, "mode": "0600"}]}}
    unknown_notes = {"gpuready.cluster.files": {"files": [entry], "pending_dir": "/var/lib/gpuready/pending/new"}}
    assert commands(same, probe, same, other, unknown_notes, steps, same) == [sent, PROBE, sent, sent]
    assert commands(probe, command, same, probe, same, {**same, "delegate_to": "ctl"}) == [PROBE, sent, PROBE]
    assert (answers.with_name("ctl") / "commands").read_text().splitlines()[-1] == sent
    unchanged = (answers / STEPS).read_text()
    (answers / STEPS).write_text(json.dumps(serde.dump(Progress(["install a package"]))))
    try:
        assert commands(probe, steps, same) == [PROBE, sent]
    finally:
        (answers / STEPS).write_text(unchanged)
