"""Slurm's config for nodes that do not exist yet, the kit, and the plan for an instance."""

import io
import json
import zipfile
from dataclasses import replace

import pytest
import yaml

from gpuready.common import slurm_text
from gpuready.common.errors import InputError
from gpuready.common.snapshot import Unit
from gpuready.inventory import variables
from gpuready.inventory.state import State
from gpuready.plan.base import base_role
from gpuready.plan.cluster import inventory_checks
from gpuready.plan.cluster import planner as cluster
from gpuready.plan.elastic import power_kit, power_nodes, power_save_role
from gpuready.plan.model import ADMITTED, SLURM_CONF, SLURMD_DROP_IN, Host
from gpuready.plan.slurm import slurm_role
from gpuready.plan.slurm.job_files import PROLOG_RUNNER
from gpuready.plan.storage import shared_storage_role
from gpuready.services.power.model import CONFIG, CREDENTIALS, FOLDER, KIT, LEDGER
from gpuready.services.power.names import CONFIG as NAMES_CONFIG
from tests import builders
from tests.plan.slurm.written import slurm_files
from tests.role_files import role_files

SITE = {
    "power_save_provider": "crusoe",
    "power_save_instance": {"type": "t", "location": "l"},
    "power_save_hardware": {"cpus": 2, "memory_mib": 2000},
    "power_save_credentials": [{"name": "KEY", "value": "cloud-secret"}],
    "slurm_new_cluster": True,
}
GROUPS = {"slurm_control": ["ctl"], "slurm_compute": ["nv1"], "slurm_elastic": ["gpu1", "gpu10"]}


def site(**given):
    def elastic(name, model):
        own = {**SITE, "gpuready_expect": {"gpus": 2, "gpu_model": model}, **given}
        return Host(name, ["slurm_compute", "slurm_elastic", "all"], variables.settings(name, own))

    static = {**SITE, **{key: value for key, value in given.items() if key != "gpuready_expect"}}
    return [*builders.cluster_hosts(**static)[:2], elastic("gpu1", "h100"), elastic("gpu10", "mi300x")]


def conf(planned, name="slurm.conf"):
    return slurm_text.conf_lines(planned.slurm.files[name])


def test_elastic_nodes_are_in_the_config_with_no_record(tmp_path):
    planned = cluster.plan(site(slurm_conf={"SuspendExcNodes": "gpu[1,10]"}), State(tmp_path))
    nodes = {line["nodename"]: line for line in conf(planned) if "nodename" in line}
    assert [nodes[name].get("state") for name in ("nv1", "gpu1", "gpu10")] == [None, "CLOUD", "CLOUD"]
    assert (nodes["gpu10"]["gres"], nodes["gpu10"]["features"]) == ("gpu:mi300x:2", "AMD,MI300X")
    assert conf(planned)[-1]["nodes"] == "gpu[1,10],nv1"
    assert planned.slurm.options["suspendexcnodes"] == "nv1,gpu[1,10]"
    assert (list(planned.records), planned.warnings) == (["ctl", "nv1"], [])


def test_all_elastic_nodes_have_the_same_flags(tmp_path):
    hosts = site()
    for chosen, flags in ((hosts, "nvidia_gpu_env"), ([*hosts[:2], hosts[3]], "amd_gpu_env")):
        lines = conf(cluster.plan(chosen, State(tmp_path)), "gres.conf")
        assert {line["flags"] for line in lines if line["nodename"] != "nv1"} == {flags}


@pytest.mark.parametrize(("version", "more"), [("22.05.8", {"privatedata", "treewidth"}), ("26.05.3", set())])
def test_old_releases_get_what_they_need(tmp_path, version, more):
    hosts = site()
    hosts[0].setup.slurm_version = version
    assert cluster.plan(hosts, State(tmp_path)).slurm.options.keys() & {"privatedata", "treewidth"} == more


def test_a_head_node_alone_serves_the_instances_subnet_only_the_time(tmp_path):
    given = {"shared_storage_server": "ctl", "shared_storage_exports": ["/data"], "base_time_servers": ["ctl"]}
    head, _, *elastic = site(power_save_network="10.1.0.0/20", **given)
    inventory_checks.check_cluster([head, *elastic], {**GROUPS, "slurm_compute": []})
    planned = cluster.plan([head, *elastic], State(tmp_path))
    server = shared_storage_role.plan(head, planned).server
    exported = {"shared_storage_server_file": server.exports_file, "shared_storage_new_folders": server.folders}
    base = role_files("base", base_plan=base_role.plan(head, planned))
    files = json.dumps([base, role_files("shared_storage", "export", **exported)])
    assert "allow 10.1.0.0/20" in files
    assert ("/data 10.1.0.0/20" in files, "/data 127.0.0.1(rw" in files) == (False, True)
    names = role_files("power_save", "apply", power_save_plan=power_save_role.plan(head, planned))[NAMES_CONFIG]
    assert json.loads(names["content"])["exports"]
    assert "suspendexcnodes" not in planned.slurm.options


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"power_save_provider": None}, "set power_save_provider"),
        ({"power_save_provider": "command"}, "needs power_save_command"),
        ({"power_save_hardware": None}, "needs power_save_hardware"),
        ({"power_save_hardware": {"cpus": 3, "sockets": 2, "memory_mib": 1}}, "a multiple of"),
        ({"gpuready_expect": {"gpus": 8}}, "gpus and gpu_model"),
        ({"power_save_instance": {"type": "t"}}, "needs type and location"),
        ({"power_save_instance": {"type": "t", "location": "l", "imge": "i"}}, "Did you mean image"),
        ({"power_save_max_instances": 0}, "at least 1"),
        ({"power_save_boot_seconds": 70000}, "from 10 to"),
        ({"power_save_network": "0.0.0.0/0"}, "own subnet"),
        ({"base_time_servers": ["ctl"]}, "set power_save_network"),
        ({"slurm_configless": False}, "need slurm_configless"),
        ({"slurm_conf": {"ResumeProgram": "/x"}}, "slurm_conf sets ResumeProgram"),
        ({"slurm_gres_autodetect": "nvml"}, "cannot have slurm_gres_autodetect"),
        ({"gpuready_remove_nodes": "gpu[1-2]"}, "gpu1: elastic"),
    ],
)
def test_bad_input_is_named(given, cause):
    with pytest.raises(InputError, match=cause):
        inventory_checks.check_cluster(site(**given), GROUPS)


def test_a_node_cannot_be_static_and_elastic():
    with pytest.raises(InputError, match="take it out of slurm_compute"):
        inventory_checks.check_cluster(site(), {**GROUPS, "slurm_compute": ["nv1", "gpu1"]})


def test_no_instance_is_stranded(tmp_path):
    hosts = site()
    hosts[0].setup.texts[f"{FOLDER}/{LEDGER}"] = json.dumps({"gpu10": {"phase": "running"}, "gpu1": {"failures": 1}})
    cluster.plan([*hosts[:2], hosts[3]], State(tmp_path))
    with pytest.raises(InputError, match="gpu10 still have instances"):
        cluster.plan(hosts[:3], State(tmp_path))
    hosts[0].setup.texts[CONFIG] = json.dumps({"provider": "command"})
    with pytest.raises(InputError, match="gpu10 still have instances"):
        cluster.plan(hosts, State(tmp_path))


def test_without_elastic_nodes_every_file_goes_but_the_prolog(tmp_path):
    hosts = site()
    planned = cluster.plan(hosts, State(tmp_path))
    entries = power_save_role.with_slurm(hosts[0], planned)
    entries += role_files("power_save", "apply", power_save_plan=power_save_role.plan(hosts[0], planned)).values()
    written = {entry["path"] for entry in entries if entry.get("state") != "directory"}
    assert written | {KIT, CREDENTIALS} <= role_files("power_save", "remove").keys()
    assert power_nodes.PROLOG not in role_files("power_save", "remove")


def test_the_prolog_is_not_turned_on_without_a_node(tmp_path):
    state, hosts = State(tmp_path), site()
    before = cluster.plan(hosts[:2], state)
    state.store_records(before.records)
    assert not power_save_role.plan(hosts[0], before).applies
    hosts[0].setup.texts[SLURM_CONF], hosts[1].snapshot = before.slurm.files["slurm.conf"], None
    assert cluster.plan(hosts, state).slurm.options["prolog"] == PROLOG_RUNNER  # every node has it
    hosts[0].setup.texts[SLURM_CONF] = before.slurm.files["slurm.conf"].replace(f"Prolog={PROLOG_RUNNER}\n", "")
    with pytest.raises(InputError, match="Add nv1 to --limit"):
        cluster.plan(hosts, state)


def kit(tmp_path, hosts):
    return power_kit.build(hosts, GROUPS, cluster.plan(hosts, State(tmp_path / "state")), tmp_path, b"k" * 64, {})


def test_the_kit_has_only_the_secrets_that_an_instance_needs(tmp_path):
    pull = [{"user": "u", "registry": "r.example", "username": "n", "password": "pull-{{secret}}"}]
    hosts = site(accounting_database_password="database-secret")
    hosts[2].settings["enroot_credentials"] = pull
    reordered = [replace(host, settings=dict(reversed(host.settings.items()))) for host in hosts]
    assert kit(tmp_path, hosts) == kit(tmp_path, reordered)
    inventory = zipfile.ZipFile(io.BytesIO(kit(tmp_path, hosts))).read("inventory.yml").decode()
    assert [word for word in ("cloud-secret", "database-secret") if word in inventory] == []
    assert "!unsafe 'pull-{{secret}}'" in inventory


@pytest.fixture
def instance(tmp_path):
    """gpu10 as the controller's run for it sees the cluster: from the kit alone."""
    zipfile.ZipFile(io.BytesIO(kit(tmp_path, site()))).extractall(tmp_path / "kit")
    groups = yaml.safe_load((tmp_path / "kit/inventory.yml").read_text())["all"]["children"]
    given = {name: group["vars"] for group in groups.values() if "vars" in group for name in group["hosts"]}
    hosts = [replace(host, settings=variables.settings(host.name, given[host.name]), snapshot=None) for host in site()]
    hosts[3].snapshot = builders.snapshot("gpu10", "mi300x")
    return hosts[3], lambda: cluster.plan(hosts, State(tmp_path / "kit/.gpuready"), final=True)


def test_an_instance_links_its_own_device_files_and_holds_slurmd_back(instance):
    host, plan = instance
    planned = plan()
    role = slurm_role.plan(host, planned)
    files = slurm_files(host, planned)
    named = [line["file"] for line in conf(planned, "gres.conf") if line["nodename"] == "gpu10"]
    assert [files[path]["target"] for path in named] == ["/dev/dri/renderD128", "/dev/dri/renderD136"]
    assert role.held
    assert [path for path, entry in files.items() if "validate" in entry] == [SLURM_CONF]
    assert f"ConditionPathExists={ADMITTED}" in files[SLURMD_DROP_IN]["content"]
    assert "nv1" in base_role.plan(host, planned).hosts_file
    host.setup.digests[ADMITTED] = "0"
    assert not slurm_role.plan(host, planned).held


def test_an_instance_with_less_than_was_declared_is_refused(instance):
    host, plan = instance
    host.seen.memory_mib = 1000
    with pytest.raises(InputError, match="it has 1000 MiB"):
        plan()
    assert "needs 2 whole ones" in next(power_nodes.misfits(host, builders.record("gpu10", "mi300x", 1)))


def test_a_firewall_admits_the_instances_subnet_and_stops_a_run_that_names_none(tmp_path):
    def with_firewall(**given):
        hosts = site(**given)
        hosts[0].seen.services["firewalld"] = Unit(active=True, enabled=True)
        return base_role.plan(hosts[0], cluster.plan(hosts, State(tmp_path))).firewall.addresses

    assert "10.1.0.0/20" in with_firewall(power_save_network="10.1.0.0/20")
    assert with_firewall(base_manage_firewall=False) == []
    with pytest.raises(InputError, match=r"ctl: firewalld would keep the elastic nodes out\. Set power_save_network"):
        with_firewall()
