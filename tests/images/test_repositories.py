"""What a repository that we add may supply, as the real apt sees it."""

import pytest

from gpuready.common.errors import HostError
from gpuready.node.packages.apt_sources import Source
from gpuready.plan.model import sources
from gpuready.plan.monitoring import programs
from tests.builders import bare_host

DRIVER = ["nvidia-open 580.105.08-1 | Depends: nvidia-dkms-580-open", "nvidia-dkms-580-open 580.105.08-1"]
# As nebius/slurm-deb-packages builds them.
THIRD_PARTY = ["slurm-smd 25.11.5-1", "enroot 4.1.2-1", "nvidia-open 9999.9999.9999", "perftest 25.1", "libnccl2 2.28"]


def host(**given):
    made = bare_host(**given)
    made.setup.tools["gpg"] = "/usr/bin/gpg"
    return made


@pytest.fixture
def steps(root, server):
    """Return what adds a third party's repository to a host that has a driver."""
    server.publish("ubuntu", "noble", [*DRIVER, "perftest 24.01"], Origin="Ubuntu", Label="Ubuntu")
    root.add_source("ubuntu", server, "ubuntu", "noble")
    root.apt("install", "nvidia-open")
    url = server.publish("third", "stable", THIRD_PARTY, Origin="Third Party")
    return lambda **more: sources.repository(host(slurm_repository={"url": url, **server.key, **more}), "slurm").steps


def test_it_supplies_slurm_and_nothing_else(root, steps):
    root.take(steps())
    offered = [root.candidate(name) for name in ("slurm-smd", "enroot", "nvidia-open", "perftest", "libnccl2")]
    assert offered == ["25.11.5-1", "4.1.2-1", "580.105.08-1", "24.01", None]
    automatic = "Package: nvidia-dkms-580-open\nArchitecture: amd64\nAuto-Installed: 1\n"
    root.write("/var/lib/apt/extended_states", automatic)
    assert "no longer required" not in root.apt("dist-upgrade")


@pytest.mark.parametrize(("supplies", "perftest"), [(["libnccl*"], "24.01"), (["*"], "25.1")])
def test_a_site_can_allow_more(root, steps, supplies, perftest):
    root.take(steps())
    root.take(steps(supplies=supplies))
    assert (root.candidate("libnccl2"), root.candidate("perftest")) == ("2.28", perftest)


def test_a_check_writes_nothing_and_a_second_run_needs_no_server(root, server, steps):
    before = root.files()
    assert root.take(steps(), check=True)
    assert root.files() == before
    root.take(steps())
    server.stop()
    assert root.take(steps()) == []


def test_one_that_the_image_has_is_not_added_again(root, server, steps):
    root.add_source("provider", server, "third", "stable")
    root.take(steps())
    assert root.candidate("slurm-smd") == "25.11.5-1"  # with two keys for one place, apt would not work at all


def test_one_that_does_not_verify_never_lands(root, server, steps, new_signer):
    server.signer = new_signer()
    server.publish("third", "stable", THIRD_PARTY)
    with pytest.raises(HostError, match="is refused"):
        root.take(steps())
    assert root.candidate("perftest") == "24.01"


@pytest.mark.parametrize("names", [{}, {"Origin": "Ubuntu", "Label": "Ubuntu"}], ids=["no names", "the same names"])
def test_the_limit_never_hits_the_systems_own_archive(root, server, steps, names):
    server.publish("third", "noble", ["slurm-smd 25.11.5-1"], **names)
    root.take(steps(suite="noble"))
    assert (root.candidate("slurm-smd"), root.candidate("perftest")) == ("25.11.5-1", "24.01")


@pytest.fixture
def monitor(root, server):
    """Add the repositories of Grafana and Telegraf, from one server and with no names in their Release files."""

    def add(installed=None):
        key = {"key": server.key["key_url"], "fingerprint": server.key["fingerprint"]}
        grafana = [f"grafana {version}" for version in ("12.4.0", "13.1.4", "13.2.1", "13.10.0", "14.0.0", "14.0.1")]
        offers = {"grafana": [*grafana, "curl 99"], "influxdata": ["telegraf 1.38.0"]}
        node = host(gpuready_catalogue={n: {"apt": server.publish(n, "stable", p), **key} for n, p in offers.items()})
        if installed:
            node.setup.packages["grafana"] = installed
            node.setup.digests["/etc/apt/sources.list.d/gpuready-grafana.sources"] = "0"
        for program in ("grafana", "telegraf"):
            root.take(programs.vendor_steps(node, programs.program_on(node, program)))

    return add


def test_two_nameless_ones_on_one_server_each_supply_their_own(root, monitor):
    monitor()
    assert [bool(root.candidate(name)) for name in ("grafana", "telegraf", "curl")] == [True, True, False]


@pytest.mark.parametrize(("installed", "offered"), [(None, "13.1.4"), ("12.4.0", "13.1.4"), ("14.0.0", "14.0.1")])
def test_grafana_stays_with_the_catalogues_release_or_the_later_one_that_it_has(root, monitor, installed, offered):
    monitor(installed)
    assert root.candidate("grafana") == offered


def test_two_nameless_suites_that_an_earlier_release_added_whole_are_limited_too(root, server, steps):
    root.write("/etc/apt/sources.list.d/ubuntu.list", "")  # it is on the same server
    offers = {"slurm": ("noble", ["slurm-smd 25.11.5-1"]), "enroot": ("stable", THIRD_PARTY[1:])}
    given = {}
    for role, (suite, packages) in offers.items():
        url, key = server.publish("third", suite, packages), f"/etc/apt/keyrings/gpuready-{role}.asc"
        given[f"{role}_repository"] = {"url": url, "suite": suite, **server.key}
        root.write(key, server.signer.public_key())
        stanza = Source(url, suite, ("main",), str(root.path(key))).stanza()
        root.write(f"/etc/apt/sources.list.d/gpuready-{role}.sources", stanza)
    for role in offers:
        root.take(sources.repository(host(**given), role).steps)
    offered = [root.candidate(name) for name in ("slurm-smd", "enroot", "nvidia-open")]
    assert offered == ["25.11.5-1", "4.1.2-1", "580.105.08-1"]
