"""Whose Slurm a cluster gets, and that it keeps it."""

import hashlib

import pytest

from gpuready.common.errors import InputError
from gpuready.common.snapshot import System
from gpuready.inventory.state import State
from gpuready.inventory.variables import UPDATING
from gpuready.node.steps import AddRepository
from gpuready.plan.cluster import evidence, planner
from gpuready.plan.model import MUNGE_KEY, SLURMD_DROP_IN, systems
from gpuready.plan.slurm import slurm_builds
from tests.builders import cluster_hosts, snapshot
from tests.plan.slurm.written import slurm_files

KEY = b"k" * 128
MICROSOFT = "https://packages.microsoft.com/"


@pytest.fixture
def state(tmp_path):
    return State(tmp_path / "state")


def hosts_on(system, arch="x86_64", **given):
    hosts = cluster_hosts(**given)[:3]
    for host in hosts:
        os_id, version = system.split()
        host.seen.system = System(os_id, f"{version}.6" if version == "9" else version, arch, "6.12", 2, True, "admin")
        host.setup.packages.update({"epel-release": "9"} if os_id == "rhel" else {})
    return hosts


def install(host, version, note=None):
    names = ["slurm-smd-client", "slurm-smd-slurmd", "slurm-smd-slurmctld"] if note else ["slurm-client"]
    host.setup.packages.update(dict.fromkeys([*names, "munge", "slurm", "slurm-slurmd", "slurm-slurmctld"], version))
    host.setup.slurm_version = version
    host.setup.digests.update({SLURMD_DROP_IN: "0", MUNGE_KEY: hashlib.sha256(KEY).hexdigest()})
    host.setup.texts.update({slurm_builds.NOTE: f"{note}\n"} if note else {})


def source(host, planned):
    """Return the address and the release of the repository that the host is given."""
    steps = planner.PLANNERS["slurm_install"](host, planned).repository.steps
    added = next((step.repository for step in steps if isinstance(step, AddRepository)), None)
    assert not added or len(added.fingerprint) == 40
    return added and (added.url, *added.series.values())


DEFAULTS = {
    "debian 12": None,
    "debian 13": None,
    "ubuntu 22.04": (f"{MICROSOFT}repos/slurm-ubuntu-jammy", "25.11"),
    "ubuntu 24.04": (f"{MICROSOFT}repos/slurm-ubuntu-noble", "25.11"),
    "rhel 9": (f"{MICROSOFT}yumrepos/slurm-el9", "25.11"),
    "rocky 9": (f"{MICROSOFT}yumrepos/slurm-el9", "25.11"),
}


@pytest.mark.parametrize("system", systems.SUPPORTED)
@pytest.mark.parametrize("bare", [True, False], ids=["bare", "with a driver"])
def test_a_new_cluster_is_accepted_on_every_system_with_a_maintained_slurm_and_sacct(state, system, bare):
    hosts = hosts_on(system)
    if bare:
        delivered = snapshot("nv1", bare=True)
        delivered.system, delivered.setup = hosts[1].system, hosts[1].setup
        hosts[1].snapshot = delivered
    planned = planner.plan(hosts, state)
    assert (planned.faults, planned.warnings) == ({}, [])
    assert [source(host, planned) for host in hosts] == [DEFAULTS[system]] * 3
    dbd = "slurm-slurmdbd" if system[0] == "r" else "slurm-smd-slurmdbd" if DEFAULTS[system] else "slurmdbd"
    assert dbd in planner.PLANNERS["accounting"](hosts[0], planned).packages


@pytest.mark.parametrize(("system", "version"), [("ubuntu 24.04", "23.11.4"), ("rocky 9", "22.05.9")])
def test_a_cluster_keeps_the_distributions_slurm_and_so_does_its_new_node(state, system, version):
    hosts = hosts_on(system)
    for host in hosts[:2]:
        install(host, version)
    planned = planner.plan(hosts, state)
    assert [source(host, planned) for host in hosts] == [None] * 3
    assert "nv2: Slurm comes from the distribution" in planned.warnings[-1]


@pytest.mark.parametrize("controller_in_the_run", [True, False])
def test_a_new_or_rebuilt_node_gets_its_clusters_build_and_release(state, controller_in_the_run):
    hosts = hosts_on("ubuntu 24.04")
    install(hosts[0], "25.05.6", "nebius 25.05")
    if not controller_in_the_run:
        state.store_records(planner.plan(hosts, state).records)
        state.store_munge_key(KEY)
        hosts = hosts_on("ubuntu 24.04")
        hosts[0].snapshot = None
    assert source(hosts[1], planner.plan(hosts, state)) == ("https://dr.nebius.cloud/", "25.05")


@pytest.mark.parametrize(("system", "version"), [("ubuntu 24.04", "23.11.4"), ("rocky 9", "22.05.9")])
def test_only_update_yml_moves_a_cluster_to_a_build(state, system, version):
    hosts = hosts_on(system, slurm_source="microsoft", update_slurm_version="24.05.8")
    for host in hosts:
        install(host, version)
    with pytest.raises(InputError, match=r"would replace its Slurm .* Run update\.yml"):
        planner.plan(hosts, state)
    for host in hosts:
        host.groups.append(UPDATING)
    assert source(hosts[0], planner.plan(hosts, state))[1] == "24.05"


def test_a_build_is_never_swapped_for_the_distributions(state):
    hosts = hosts_on("rocky 9", slurm_source="distribution")
    install(hosts[0], "25.11.5", "microsoft 25.11")
    with pytest.raises(InputError, match="moves none back"):
        planner.plan(hosts, state)


def test_a_system_with_no_build_is_told_of_the_holes(state):
    assert "has published holes" in planner.plan(hosts_on("rocky 9", "aarch64"), state).warnings[-1]


@pytest.mark.parametrize(
    ("system", "given", "cause"),
    [
        ("ubuntu 22.04", {"slurm_source": "distribution"}, "cgroup v2.*Set slurm_source to microsoft"),
        ("ubuntu 22.04", {"slurm_source": "nebius"}, "no Slurm for ubuntu 22.04 on x86_64"),
        ("rocky 9", {"slurm_source": "microsof"}, "Did you mean microsoft"),
        ("rocky 9", {"slurm_source": "microsoft", "slurm_packages": {"client": ["x"]}}, "Choose one"),
        (
            "rocky 9",
            {"gpuready_catalogue": {"slurm": {"builds": {"microsoft": {"release": "25|"}}}}},
            "numbers and dots",
        ),
    ],
)
def test_a_source_that_cannot_work_is_refused(state, system, given, cause):
    with pytest.raises(InputError, match=cause):
        planner.plan(hosts_on(system, **given), state)


@pytest.mark.parametrize(
    ("system", "source", "pmix"),
    [
        ("debian 12", "auto", "libpmix-dev"),  # only that has libpmix.so, which Slurm 22.05 opens
        ("ubuntu 24.04", "distribution", "libpmix2t64"),
        ("ubuntu 24.04", "nebius", "libpmix2t64"),
        ("ubuntu 22.04", "auto", "pmix"),
    ],
)
def test_every_host_gets_the_pmix_that_its_slurm_opens_and_no_mpi_is_asked_for_munge(state, system, source, pmix):
    hosts = hosts_on(system, slurm_source=source)
    planned = planner.plan(hosts, state)
    for host in hosts:
        assert [name for name in planner.PLANNERS["slurm_install"](host, planned).packages if "pmix" in name] == [pmix]
    assert "\nPMIX_MCA_psec=native\n" in slurm_files(hosts[1], planned)["/etc/gpuready/slurmd.env"]["content"]


@pytest.mark.parametrize(("system", "release"), [("ubuntu 24.04", "25.11"), ("debian 13", "24.11")])
def test_one_variable_brings_enroot_and_the_pyxis_of_the_clusters_slurm(state, system, release):
    hosts = hosts_on(system, pyxis_enabled=True)
    planned = planner.plan(hosts, state)
    for host in hosts:
        assert planner.PLANNERS["pyxis"](host, planned).install[-1].release == release
        assert planner.PLANNERS["enroot"](host, planned).install
    assert ("taskprolog" in planned.slurm.options) == (release == "25.11")


def test_a_login_node_gets_the_pyxis_of_the_client_that_it_has(state):
    (login, *_) = hosts = hosts_on("debian 13", pyxis_enabled=True)
    login.setup.packages["slurm-client"] = "26.05.5-1"
    assert planner.PLANNERS["pyxis"](login, planner.plan(hosts, state)).install[-1].release == "26.05"


@pytest.mark.parametrize(
    ("system", "given", "bring"),
    [
        ("rocky 9", {}, "Slurm 25.11 on rocky 9. Build its rpm"),
        ("ubuntu 24.04", {"slurm_source": "distribution"}, "Slurm 23.11 on ubuntu 24.04. Build its deb"),
    ],
)
def test_elsewhere_preflight_says_which_pyxis_to_bring(state, system, given, bring):
    with pytest.raises(InputError, match=bring):
        planner.plan(hosts_on(system, pyxis_enabled=True, **given), state)


@pytest.mark.parametrize(
    ("system", "other", "arch", "built"),
    [
        ("rocky 9", "rocky 9", "aarch64", False),
        ("ubuntu 24.04", "debian 12", "x86_64", False),
        ("ubuntu 24.04", "debian 13", "x86_64", True),
        ("rocky 9", "ubuntu 24.04", "aarch64", True),
    ],
)
def test_the_default_build_is_never_too_new_for_a_node_that_cannot_have_it(state, system, other, arch, built):
    hosts = hosts_on(system)
    hosts[2].seen.system = hosts_on(other, arch)[2].system
    assert bool(source(hosts[0], planner.plan(hosts, state))) == built


@pytest.mark.parametrize("has_lua", [True, False])
def test_a_sites_own_slurm_gets_the_client_filter_only_if_it_can_load_it(state, has_lua):
    hosts = hosts_on("rocky 9", pyxis_packages=["p"], slurm_packages={"client": ["slurm"]})
    plugin = "/usr/lib64/slurm/cli_filter_lua.so"
    for host in hosts:
        install(host, "24.11.5")
        assert plugin in evidence.probe_request(host)["setup"]["digests"]
        host.setup.digests.update({plugin: "0"} if has_lua else {})
    planned = planner.plan(hosts, state).slurm
    assert ("clifilterplugins" in planned.options, "cli_filter.lua" in planned.files) == (has_lua, has_lua)
