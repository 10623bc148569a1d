"""Our repositories on Rocky, as the real dnf sees them, over hand-written indexes."""

import hashlib
import re

import pytest

from gpuready.node.packages.dnf import Dnf
from gpuready.node.work import Work
from gpuready.plan.drivers import driver_role
from gpuready.plan.slurm import slurm_role
from gpuready.probe.machine import Machine
from tests.builders import bare_host, host

SLURM = ("slurm", "slurm-slurmd")


def publish(folder, packages):
    """Each package is `NAME VERSION`."""
    entries = "".join(
        f'<package type="rpm"><name>{name}</name><arch>noarch</arch><version epoch="0" ver="{version}" rel="1.el9"/>'
        f'<checksum type="sha256">{"0" * 64}</checksum><location href="{name}-{version}.rpm"/></package>'
        for name, version in map(str.split, packages)
    )
    primary = f'<metadata xmlns="http://linux.duke.edu/metadata/common">{entries}</metadata>'.encode()
    (folder / "repodata").mkdir(parents=True)
    (folder / "repodata/primary.xml").write_bytes(primary)
    (folder / "repodata/repomd.xml").write_text(
        '<repomd xmlns="http://linux.duke.edu/metadata/repo"><data type="primary"><checksum type="sha256">'
        f'{hashlib.sha256(primary).hexdigest()}</checksum><location href="repodata/primary.xml"/></data></repomd>'
    )


class DnfRoot(Machine):
    def __init__(self, root, programs, environment):
        super().__init__(str(root))
        self.search_path = f"{programs}/usr/bin:{self.search_path}"
        self.environment = environment
        self.path("/etc/yum.repos.d").mkdir(parents=True)
        self.path("/dnf.conf").write_text(f"[main]\nreposdir={root}/etc/yum.repos.d\n")

    def add_source(self, name, packages, priority=99):
        publish(self.path(f"/srv/{name}"), packages)
        text = f"[{name}]\nname={name}\nbaseurl=file://{self.root}/srv/{name}\npriority={priority}\n"
        self.path(f"/etc/yum.repos.d/{name}.repo").write_text(text)

    def run(self, tool, *args, **more):
        here = [f"--installroot={self.root}", "--releasever=9", f"--config={self.root}/dnf.conf", "--noplugins"]
        return super().run(tool, *(here if tool == "dnf" else []), *args, **more)

    def would_install(self, *names):
        """Return name -> version and repository, of those that dnf can get."""
        done = self.run("dnf", "--assumeno", "--setopt=strict=0", "install", *names)
        assert "Operation aborted" in done.stderr, done.stderr
        return {
            name: (version, repo) for name, version, repo in re.findall(r"(\S+) +noarch +(\S+)-\S+ +(\S+)", done.stdout)
        }


@pytest.fixture
def rocky(tmp_path, dnf):
    return DnfRoot(tmp_path / "rocky", *dnf)


def test_slurm_comes_from_the_build_whatever_epel_and_the_image_offer(rocky, server):
    rocky.add_source("epel", [*(f"{name} 22.05.9" for name in SLURM), "munge 0.5.13", "pmix 3.2.3"])
    rocky.add_source("insiders", [f"{name} 26.05.1" for name in SLURM], priority=10)  # as Azure/azhpc-images has it
    builds = [f"{name} {version}" for name in SLURM for version in ("25.11.5", "25.11.8", "26.05.5")]
    publish(server.folder / "yumrepos/slurm-el9", [*builds, "pmix 4.2.9", "munge 9", "nvidia-open 9999"])
    mirror = {"url": server.url, "key": server.key["key_url"], "fingerprint": server.key["fingerprint"]}
    node = bare_host(
        "rocky 9", slurm_source="microsoft", gpuready_catalogue={"slurm": {"builds": {"microsoft": mirror}}}
    )
    planned = slurm_role.install_plan(node, None)
    planned.repository.steps[-1].take(Work(rocky))
    assert rocky.would_install(*planned.packages, "nvidia-open") == {
        **dict.fromkeys(SLURM, ("25.11.8", "gpuready-slurm")),
        "pmix": ("4.2.9", "gpuready-slurm"),
        "munge": ("0.5.13", "epel"),
    }


def test_nvidias_repository_supplies_no_driver_where_it_is_added_for_tools(rocky, server):
    tools = ["nvidia-container-toolkit", "libnvidia-container1", "datacenter-gpu-manager-4-core", "cuda-toolkit-13-0"]
    driver = ["kmod-nvidia-open-dkms", "nvidia-driver-cuda", "nvidia-fabricmanager", "libnvidia-ml", "libnvidia-cfg"]
    publish(server.folder / "rhel9/x86_64", [f"{name} 595.91.07" for name in (*tools, *driver)])
    server.publish_key("rhel9/x86_64/D42D0685.pub")
    catalogue = {"nvidia": {"systems": {"rocky 9": {"fingerprint": server.key["fingerprint"]}}}}
    node = host("n1", nvidia_container_tools=True, nvidia_mirror=server.url, gpuready_catalogue=catalogue)
    node.seen.system = bare_host("rocky 9").system
    request = driver_role.target_of(node).request
    request.needs_epel = False
    Dnf(rocky).add_driver_repositories(request)
    assert set(rocky.would_install(*tools, *driver)) == set(tools)
