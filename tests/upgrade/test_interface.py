"""What the release's docs show is still accepted, or the changelog has its upgrade step."""

import argparse
import re
import shlex
import textwrap

import pytest
import yaml

from gpuready.checks import site
from gpuready.checks.registry import CHECKS
from gpuready.cli.main import main, parser
from gpuready.inventory import variables
from gpuready.lab.faults import FAULTS
from gpuready.plan.cluster import inventory_checks
from tests.builders import cluster_hosts
from tests.roles.test_collection import playbook
from tests.upgrade.release import ROOT

CHANGELOG = (ROOT / "CHANGELOG.md").read_text()
CODE_BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")


@pytest.fixture(scope="module")
def docs(release):
    return "".join(page.read_text() for page in [release.folder / "README.md", *release.folder.glob("docs/*.md")])


def blocks(docs, language):
    return [textwrap.dedent(body) for kind, body in CODE_BLOCK.findall(docs) if kind == language]


def commands(docs, program):
    """Return the arguments of each use of a program, in a code block or in a sentence."""
    lines = [*"".join(blocks(docs, "sh")).splitlines(), *re.findall(r"`([^`\n]+)`", CODE_BLOCK.sub("", docs))]
    uses = (re.match(rf"(?:\S*/)?{program} ([^>&]*)", line) for line in lines)
    return [shlex.split(use[1], comments=True) for use in uses if use]


def takes_less(was, now):
    lost_a_choice = "choices" in now and not set(was.get("choices", [None])) <= set(now["choices"])
    return lost_a_choice or was["type"] != now["type"] or (now.get("required") and not was.get("required"))


def narrowed(old, new, prefix=""):
    """Yield each variable, or key of one, that is gone, takes less than it did, or is new and required."""
    for name, was in old.items():
        if name not in new or takes_less(was, new[name]):
            yield prefix + name
        else:
            yield from narrowed(was.get("options", {}), new[name].get("options", {}), f"{prefix}{name}.")
    yield from (prefix + name for name, now in new.items() if name not in old and now.get("required"))


def test_a_lost_key_or_choice_and_a_new_required_key_are_seen():
    text = {"type": "str"}
    old = {"v": {"type": "list", "options": {"gone": text, "kind": {**text, "choices": ["a", "b"]}, "same": text}}}
    keys = {"kind": {**text, "choices": ["a"]}, "same": text, "new": {**text, "required": True}}
    assert list(narrowed(old, {"v": {"type": "list", "options": keys}})) == ["v.gone", "v.kind", "v.new"]


def test_every_variable_takes_what_it_took(interface):
    assert list(narrowed(interface["variables"], variables.spec())) == []


def test_the_changelog_names_every_variable_whose_default_has_changed(interface):
    steps = CHANGELOG.partition("### Changed defaults")[2].partition("###")[0]
    today = variables.spec()
    changed = [name for name, was in interface["variables"].items() if was.get("default") != today[name].get("default")]
    assert "health_drain" in changed
    assert [name for name in changed if not re.search(rf"`{name}\b", steps)] == []


def test_every_check_threshold_and_lab_fault_has_its_name(interface):
    assert set(interface["checks"]) - {check.id for check in CHECKS} == set()
    assert set(interface["thresholds"]) - {each.name for check in CHECKS for each in check.thresholds} == set()
    assert set(interface["faults"]) - set(FAULTS) == set()


def test_every_metric_and_alert_has_its_name(release):
    page = (release.folder / "docs/monitoring.md").read_text()
    names = set(re.findall(r"`(gpuready_\w+|[A-Z][a-z]+[A-Z]\w+)", page))
    today = "".join(path.read_text() for path in ROOT.glob("docs/**/*.md"))
    assert len(names) > 10
    assert [name for name in sorted(names) if name not in today] == []


def test_every_command_takes_its_flags_and_their_choices(interface):
    for usage in interface["usages"]:
        command = parser()
        for word in usage["command"]:
            (inner,) = (action for action in command._actions if isinstance(action, argparse._SubParsersAction))
            command = inner.choices[word]
        action = command._option_string_actions[usage["flag"]]
        assert not action.choices or set(usage["choices"]) <= set(action.choices), usage


def test_every_gpuready_command_in_the_docs_parses(docs):
    def is_a_command(words):
        """The rest are drain reasons, synopses, and names of commands or flags in a sentence."""
        is_prose = words[0].endswith(":") or words[-1] in ("--help", "--image", "--snapshot") or words == ["diff"]
        return not is_prose and not any(word.startswith("[") for word in words)

    found = list(filter(is_a_command, commands(docs, "gpuready")))
    assert len(found) > 50
    for words in found:
        parser().parse_args(words)


def test_every_playbook_tag_target_and_script_is_there(release, docs):
    paths = [path.relative_to(release.folder) for path in release.folder.glob("playbooks/*.yml")]
    paths += ["site.yml", "terraform/crusoe", *re.findall(r"`(scripts/[\w-]+)", docs)]
    assert [path for path in paths if not (ROOT / path).exists()] == []

    def tags(checkout):
        return set(
            re.findall(r"\w+", " ".join(re.findall(r"tags: (.*)", (checkout / "playbooks/site.yml").read_text())))
        )

    assert tags(release.folder) - tags(ROOT) == set()
    targets = {words[0] for words in commands(docs, "make")}
    assert targets - set(re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())) == set()


def test_every_setting_in_the_docs_is_accepted(docs):
    groups = {"slurm_control": ["ctl"], "slurm_login": ["ctl"], "slurm_compute": ["nv1", "nv2", "amd1"]}
    examples = [yaml.safe_load(text.replace("...}", f"{'A' * 40}}}")) for text in blocks(docs, "yaml")]
    assert len(examples) > 10
    for example in examples:
        if group := example.get("slurm_elastic") or example.get("monitoring"):
            variables.settings("gpu1", group.get("vars", {}))
            continue
        assert set(example) <= set(variables.spec())
        assert inventory_checks.check_cluster(cluster_hosts(**example), groups) == []


def test_the_sites_own_check_in_the_docs_loads(docs, tmp_path):
    (tmp_path / "checks.py").write_text(blocks(docs, "python")[0])
    assert [check.id for check in site.load([str(tmp_path / "checks.py")], CHECKS)] == ["site.memory"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cluster", "elastic", "pyxis", "single", "slinky"])
def test_the_example_inventories_pass(release, name):
    arguments = ["playbooks/slinky.yml", "--tags=always"] if name == "slinky" else []
    status, output = playbook(release.folder / f"inventory/{name}.yml", *arguments)
    assert (status, "WARNING" in output) == (0, False), output


@pytest.mark.parametrize("name", ["cluster", "elastic", "pyxis"])
def test_every_role_can_be_planned_for_an_example_that_names_its_gpus(release, name, capsys):
    inventory = release.folder / f"inventory/{name}.yml"
    assert main(["downloads", "-i", str(inventory), "--system", "ubuntu-24.04"]) == 0, capsys.readouterr().err
