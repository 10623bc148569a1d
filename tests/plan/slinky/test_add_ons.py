"""The GPU operators, Prometheus and Pyxis on Kubernetes."""

import pytest

from gpuready.common.errors import InputError
from gpuready.node.helm import InstalledRelease, KubeNode, KubeSnapshot
from gpuready.plan.slinky import helm_values, slinky_role

ASKED = {"slinky_gpu_operator_enabled": True, "slinky_prometheus_enabled": True}
SLINKYS = ["cert-manager", "slurm-operator-crds", "slurm-operator"]
GPUS = {"nv1": "nvidia.com/gpu", "nv2": "nvidia.com/gpu", "amd1": "amd.com/gpu"}


def cluster(advertising=(), crds=()):
    nodes = [
        KubeNode(name, {}, {kind: "2"} if name in advertising else {}, [], False, True) for name, kind in GPUS.items()
    ]
    return KubeSnapshot("", {"Helm": "4.2", "Kubernetes": "1.34"}, nodes, list(crds), False, True, {}, None)


def names(planned):
    return [release.name for release in planned.releases]


def test_slurm_comes_only_once_the_new_operators_advertise_the_gpus(settings):
    given, found = settings(**ASKED), cluster()
    first = slinky_role.plan(given, found)
    assert names(first) == [*SLINKYS, "gpu-operator", "gpu-operator-charts", "kube-prometheus-stack"]
    assert first.awaits_gpus
    assert first.releases[3].source == [
        "gpu-operator",
        "--version=v26.3.3",
        "--repo=https://helm.ngc.nvidia.com/nvidia",
    ]
    assert first.releases[3].values["driver"]["upgradePolicy"] == {"autoUpgrade": False}

    for each in first.releases:
        found.releases[each.name] = InstalledRelease(each.name, each.version, "deployed", True, False, each.values, {})
    assert not slinky_role.has_its_gpus(given, found)
    with pytest.raises(InputError, match="lacks GPU nodes"):
        slinky_role.plan(given, found)

    found.nodes = cluster(GPUS).nodes
    assert slinky_role.has_its_gpus(given, found)
    assert names(slinky_role.plan(given, found)) == ["slurm"]


def test_a_sites_device_plugin_and_prometheus_are_left_alone(settings):
    planned = slinky_role.plan(settings(**ASKED), cluster(GPUS, ["prometheuses.monitoring.coreos.com"]))
    assert (names(planned), planned.awaits_gpus) == ([*SLINKYS, "slurm"], False)


def test_unasked_a_cluster_with_no_plugin_is_told_of_the_variable(settings):
    with pytest.raises(InputError, match="slinky_gpu_operator_enabled installs"):
        slinky_role.plan(settings(), cluster())


@pytest.mark.parametrize("metrics", [True, False])
def test_prometheus_scrapes_slurm_only_where_its_metrics_are_on(settings, metrics):
    values = helm_values.releases(settings(**ASKED, slinky_metrics_enabled=metrics))[-1].values
    assert bool(helm_values.at(values, "controller", "metrics", "serviceMonitor", "enabled")) == metrics


def test_pyxis_takes_upstreams_images_for_compute_and_login_pods(settings):
    given = settings(slinky_pyxis_enabled=True)
    images = {image.rpartition("/")[2].partition(":")[0] for image in helm_values.downloads(given)["images"]}
    assert {name for name in images if name.startswith(("slurmd", "login"))} == {"slurmd-pyxis", "login-pyxis"}
    assert helm_values.releases(given)[-1].values["configFiles"]["plugstack.conf"] == "include /usr/share/pyxis/*\n"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"slinky_add_on_values": {"gpu-operater": {}}}, "Did you mean gpu-operator"),
        ({"slinky_add_on_values": {"gpu-operator": "x"}}, "must be a dictionary"),
        ({"slinky_add_on_versions": {"gpu-operator": "latest"}}, "must be one version"),
    ],
)
def test_a_wrong_setting_is_refused(settings, given, cause):
    with pytest.raises(InputError, match=cause):
        helm_values.releases(settings(**given))


@pytest.mark.parametrize(("status", "values"), [("failed", {}), ("deployed", {"driver": {"version": "580.126.20"}})])
def test_an_operator_that_has_brought_no_gpus_can_be_tried_again_or_corrected(settings, status, values):
    found = cluster()
    for each in slinky_role.plan(settings(**ASKED), found).releases:
        state = status if each.name == "gpu-operator" else "deployed"
        found.releases[each.name] = InstalledRelease(each.name, each.version, state, True, False, each.values, {})
    again = slinky_role.plan(settings(**ASKED, slinky_add_on_values={"gpu-operator": values}), found)
    assert (names(again), again.awaits_gpus) == (["gpu-operator"], True)
