"""The site's hooks: what slurm.conf names, and the scripts as a node would run them."""

import base64
import subprocess

import pytest

from gpuready.common.errors import InputError
from gpuready.common.snapshot.controller import ControllerView
from gpuready.inventory.state import State
from gpuready.plan.cluster import planner
from gpuready.plan.model import SLURM_CONF
from gpuready.plan.slurm import job_files, job_hooks
from gpuready.plan.slurm.job_hooks import EPILOG, PROLOG, TASK_EPILOG, TASK_PROLOG
from gpuready.services.health.before_job import REQUEUE
from tests.builders import cluster_hosts
from tests.plan.slurm.written import slurm_files


class Site:
    """An inventory's directory, and a node's root directory."""

    def __init__(self, folder):
        self.folder, self.root, self.log = folder, folder / "root", folder / "log"
        self.log.touch()

    def script(self, name, body=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\necho '{path.name}' >>{self.log}\n{body}\n")
        path.chmod(0o755)
        return str(path)

    def plan(self, hosts):
        return planner.plan(hosts, State(self.folder / "state"), inventory_folder=self.folder)

    def install(self, **given):
        hosts = cluster_hosts(**given)
        self.planned = self.plan(hosts)
        for path, entry in slurm_files(hosts[1], self.planned).items():
            if path.startswith(job_files.HOOKS) and entry.get("state") != "absent":
                text = entry.get("content") or base64.b64decode(entry["content_base64"]).decode()
                for start in ("/etc/gpuready/", "/usr/local/sbin/gpuready", "/usr/bin/python3"):
                    text = text.replace(start, f"{self.root}{start}")
                (self.root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
                (self.root / path[1:]).write_text(text)
                (self.root / path[1:]).chmod(0o755)
        self.script(f"root{job_files.EPILOG}")
        self.script(f"root{job_files.TASK_PROLOG}", "echo export A=ours")

    def run(self, stage):
        """Run what slurm.conf names. Return its status, the programs that ran, and its output."""
        named = self.planned.slurm.options[stage.option.lower()]
        done = subprocess.run([self.root / named[1:]], env={}, capture_output=True, text=True)
        return done.returncode, self.log.read_text().splitlines(), done.stdout


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_with_no_hook_only_the_prolog_has_a_runner_and_the_scheduler_is_left_alone(site):
    options = site.plan(cluster_hosts()).slurm.options
    assert [options.get(stage.option.lower()) for stage in job_hooks.STAGES] == [
        *(PROLOG.runner, job_files.EPILOG, job_files.TASK_PROLOG, None)
    ]
    assert "schedulerparameters" not in options


@pytest.mark.parametrize(
    "given",
    [{"health_enabled": False}, {"slurm_conf": {"HealthCheckProgram": "/nhc"}}, {"slurm_conf": {"Prolog": None}}],
)
def test_without_our_health_check_or_a_prolog_nothing_is_added(site, given):
    assert "prolog" not in site.plan(cluster_hosts(**given)).slurm.options


@pytest.mark.parametrize(("look", "status"), [("exit 0", 0), ("exit 1", 0), ("kill -9 $$", 0), (f"exit {REQUEUE}", 1)])
def test_only_the_looks_own_verdict_fails_the_prolog(site, look, status):
    site.script("mine")
    site.install(slurm_hooks={"prolog": ["mine"]})
    site.script("root/usr/bin/python3", look)
    site.script("root/etc/gpuready/health.json")
    assert site.run(PROLOG)[:2] == (status, ["python3"] if status else ["python3", "mine"])


def test_patterns_run_in_slurms_order_and_then_the_inventorys_files(site):
    for name in ("it's d/10", "it's d/20", "b", "a"):
        site.script(name)
    site.install(slurm_conf={"Prolog": f"{site.folder}/it's d/*"}, slurm_hooks={"prolog": ["b", "a"]})
    site.script("root/usr/local/sbin/gpuready-power-prolog")
    assert site.run(PROLOG)[:2] == (0, ["gpuready-power-prolog", "20", "10", "b", "a"])
    assert [program.path for program in site.planned.programs] == [f"{site.folder}/it's d/*"]


def test_our_epilog_runs_after_the_sites_even_if_that_fails(site):
    site.install(slurm_conf={"epilog": [site.script("fails", "exit 3"), job_files.EPILOG, site.script("later")]})
    assert site.run(EPILOG) == (3, ["fails", "epilog"], f"{site.folder}/fails exited with status 3\n")


def test_our_epilog_does_nothing_when_the_sites_calls_it(site):
    hosts = cluster_hosts()
    (site.folder / "ours").write_text(slurm_files(hosts[1], site.plan(hosts))[job_files.EPILOG]["content"])
    (site.folder / "job-folders").write_text(f"{site.folder}\n")
    (left := site.folder / "gpuready-job-7").mkdir()
    call = f"SLURM_JOB_ID=7 SLURM_JOB_UID={left.stat().st_uid} /bin/sh {site.folder}/ours"
    site.install(slurm_conf={"Epilog": site.script("calls-ours", call)})
    assert (site.run(EPILOG)[0], left.exists()) == (0, True)


def test_a_sites_task_prolog_follows_ours_and_its_failure_fails_the_task(site):
    site.script("second", "echo export B=2; exit 4")
    site.script("after")
    hooks = {"task_prolog": ["second"], "task_epilog": ["after"]}
    site.install(slurm_conf={"TaskProlog": site.script("first", "printf 'export A=1'")}, slurm_hooks=hooks)
    status, _, printed = site.run(TASK_PROLOG)
    assert (status, list(filter(None, printed.splitlines()))) == (4, ["export A=ours", "export A=1", "export B=2"])
    assert site.run(TASK_EPILOG)[1][-1] == "after"


def test_a_hook_that_leaves_the_inventory_leaves_the_node(site):
    site.script("kept")
    hosts = cluster_hosts(slurm_hooks={"epilog": ["kept"]})
    kept, dropped = f"{EPILOG.runner}.d/kept", f"{PROLOG.runner}.d/dropped"
    hosts[1].setup.texts[job_hooks.LIST] = f"{kept}\n{dropped}\n"
    written = slurm_files(hosts[1], site.plan(hosts))
    assert (written[kept]["mode"], written[dropped]["state"]) == ("0700", "absent")
    assert written[job_hooks.LIST]["content"] == f"{kept}\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"echo hello\n", "must start with"),
        (b"", "must start with"),
        (b"\xef\xbb\xbf#!/bin/sh\n", "byte order mark"),
        (b"#!/bin/sh\r\n", "Windows line endings"),
        (b"#!/bin/sh\n" + b"#" * 2**20, "larger than"),
        (None, "no readable file"),
    ],
    ids=["no first line", "empty", "mark", "Windows", "huge", "missing"],
)
def test_a_file_that_no_node_could_run_is_refused(site, content, cause):
    if content is not None:
        (site.folder / "hook").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        site.plan(cluster_hosts(slurm_hooks={"prolog": ["hook"]}))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"slurm_hooks": {"prolog": ["hook", "other/hook"]}}, "same name"),
        ({"slurm_hooks": {"prolog": ["my hook"]}}, "may hold only"),
        ({"slurm_hooks": {"prologue": ["hook"]}}, "has no key prologue"),
        ({"slurm_hooks": {"epilog": ["hook"]}, "slurm_conf": {"Epilog": None}}, "sets Epilog to null"),
        ({"slurm_hooks": {"task_prolog": ["hook"]}, "pyxis_packages": ["p"]}, "fails in Pyxis"),
    ],
)
def test_hooks_that_would_not_run_are_refused(site, given, cause):
    for name in ("hook", "other/hook", "my hook"):
        site.script(name)
    with pytest.raises(InputError, match=cause):
        site.plan(cluster_hosts(**given))


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("#!/bin/bash -e\nshopt -s extglob\nls +(a) ${#x[@]} {{x}}\n: >ran", True),
        ("#!/usr/bin/env bash\nif true; then\n", False),
        ("#!/bin/sh\nlist=(a b)\n(", False),
        ("#!/usr/bin/env -S python3 -u\nopen('ran', 'w')\n", True),
        ("#!/usr/bin/python3\nprint 'old'\n", False),
        ("#!/usr/bin/awk -f\n", True),
        ("#!/opt/none/ruby\n", False),
    ],
)
def test_the_node_parses_a_hook_without_running_it(site, text, valid):
    (site.folder / "hook").write_text(text)
    hosts = cluster_hosts(slurm_hooks={"prolog": ["hook"]})
    entry = slurm_files(hosts[1], site.plan(hosts))[f"{PROLOG.runner}.d/hook"]
    done = subprocess.run([word.replace("%s", "hook") for word in entry["validate"]], cwd=site.folder)
    assert (done.returncode == 0, (site.folder / "ran").exists()) == (valid, False)
    assert base64.b64decode(entry["content_base64"]).decode() == text


def without_nv2(site, has_runners, **given):
    first = site.plan(cluster_hosts())
    State(site.folder / "state").store_records(first.records)
    State(site.folder / "state").store_munge_key(b"k" * 128)
    hosts, conf = cluster_hosts(**given), first.slurm.files["slurm.conf"]
    hosts[0].setup.texts[SLURM_CONF] = conf if has_runners else conf.replace(f"Prolog={PROLOG.runner}\n", "")
    hosts[2].snapshot = None
    return hosts


def test_the_first_runner_waits_for_a_run_that_reaches_every_node(site):
    planned = site.plan(without_nv2(site, has_runners=False))
    assert "prolog" not in planned.slurm.options
    assert any("until a run reaches nv2" in warning for warning in planned.warnings)
    site.script("hook")
    with pytest.raises(InputError, match="jobs would fail on nv2"):
        site.plan(without_nv2(site, has_runners=False, slurm_hooks={"epilog": ["hook"]}))
    later = site.plan(without_nv2(site, has_runners=True, slurm_hooks={"epilog": ["hook"]}))
    assert (later.slurm.options["prolog"], later.slurm.options["epilog"]) == (PROLOG.runner, EPILOG.runner)


@pytest.mark.parametrize(("state", "waits"), [("IDLE+CLOUD", True), ("IDLE+CLOUD+POWERED_DOWN", False)])
def test_it_waits_for_running_instances_too(site, state, waits):
    hosts = without_nv2(site, has_runners=False)
    del hosts[2]
    hosts[0].seen.controller = ControllerView(0, hosts[0].setup.texts[SLURM_CONF], "", nodes={"c1": {"state": state}})
    assert ("Prolog" not in job_hooks.with_runners({}, hosts)) == waits


def test_an_included_file_that_would_replace_ours_is_named(site):
    hosts = cluster_hosts()
    (warning,) = job_hooks.warnings(hosts, site.plan(hosts).slurm, {"site.conf": "taskprolog=/x\nTaskEpilog=/y\n"})
    assert warning.startswith("site.conf sets TaskProlog")


def test_our_prolog_does_not_replace_that_of_an_included_file(site):
    written = site.plan(cluster_hosts(slurm_conf={"include": "site.conf"})).slurm.files["slurm.conf"].splitlines()
    assert written.index(f"Prolog={PROLOG.runner}") < written.index("Include site.conf")
