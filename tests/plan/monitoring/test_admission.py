"""A monitoring host outside Slurm, and the firewalls of the hosts that it scrapes."""

import pytest

from gpuready.common.snapshot import Unit
from gpuready.inventory.state import State
from gpuready.inventory.variables import LEAVING
from gpuready.plan.base import base_role
from gpuready.plan.cluster import planner
from gpuready.plan.monitoring import admission
from tests.builders import cluster_hosts, host
from tests.role_files import role_files


@pytest.fixture
def site(tmp_path):
    hosts = cluster_hosts(monitoring_group_hosts=["watch"])
    hosts[1].seen.services["firewalld"] = Unit(active=True, enabled=True)
    return hosts[1], planner.plan(hosts, State(tmp_path)), host("watch", ("monitoring",), gpus=0)


def test_it_is_admitted_once_and_stays_so_until_it_leaves_the_inventory(site):
    node, cluster, server = site
    wanted = [*cluster.names, server.seen.network.default_address]
    planned = admission.plan(node, cluster, server)
    assert (planned.applies, planned.firewall.addresses) == (True, wanted)

    written = role_files("monitoring", "admit", monitoring_admission=planned)
    node.setup.texts.update(
        {path: written[path]["content"] for path in written.keys() & base_role.evidence(node)["texts"]}
    )
    assert base_role.plan(node, cluster).firewall.addresses == wanted
    assert not admission.plan(node, cluster, server).applies
    server.snapshot = None  # outside --limit
    assert not admission.plan(node, cluster, server).applies

    gone = admission.plan(node, cluster, None)
    assert (gone.applies, gone.scraper, gone.firewall.addresses) == (True, "", list(cluster.names))


def test_a_member_needs_no_rule_and_a_host_that_leaves_or_has_no_firewall_gets_none(site):
    node, cluster, _ = site
    assert not admission.plan(node, cluster, host("ctl", ("slurm_control", "monitoring"))).applies
    assert (admission.concerns(node), admission.concerns(host("nv2"))) == (True, False)
    node.groups.append(LEAVING)
    assert not admission.concerns(node)
