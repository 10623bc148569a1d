"""--check on bare nodes, and then the run that it has predicted."""

import base64
import os
import shutil

import pytest
import yaml

LISTING = "find /etc /var/lib/gpuready /opt /sw -printf '%p %T@\\n' 2>/dev/null | sort | md5sum; dpkg -l | md5sum"
NODES = ("ctl", "nv1", "amd1")


class Site:
    """An inventory that keeps its munge key in a vault."""

    def __init__(self, lab):
        self.lab, self.folder = lab, lab.folder / "site"
        self.key = base64.b64encode(os.urandom(128)).decode()
        self.password = ("--vault-password-file", self.folder / "password")
        vault = self.folder / "group_vars/all.yml"
        vault.parent.mkdir(parents=True)
        vault.write_text(yaml.safe_dump({"slurm_munge_key": self.key}))
        (self.folder / "password").write_text("only for this test")
        assert lab.run("ansible-vault", "encrypt", *self.password, vault).returncode == 0
        shutil.copy(lab.inventory, self.folder)

    def play(self, *arguments):
        return self.lab.play(*self.password, *arguments, inventory=self.folder / "inventory.yml")


@pytest.fixture(scope="module")
def site(lab):
    return Site(lab)


def test_check_mode_on_bare_nodes_changes_nothing_and_predicts_the_run(lab, site):
    before = [lab.sh(node, LISTING) for node in NODES]
    predicted = site.play("--check", "--diff")
    assert [lab.sh(node, LISTING) for node in NODES] == before
    assert not (site.folder / ".gpuready").exists()
    assert "+NodeName=nv1 Name=gpu Type=h100" in predicted.output
    done = site.play("-vvv", "--diff")
    assert {host for _, host in done.changes} == set(NODES)
    assert done.changes - predicted.changes == set()
    # An earlier stage records the hardware and installs micromamba, which under --check is still to do.
    twice = ("slurm : Record the hardware", "environments : Install each environment")
    assert {task for task, _ in predicted.changes - done.changes if not any(name in task for name in twice)} == set()
    assert site.key[:40] not in done.output + predicted.output


def test_the_key_is_the_vaults_and_is_stored_nowhere_else(lab, site):
    assert {lab.sh(node, "base64 -w0 /etc/munge/munge.key") for node in NODES} == {site.key}
    assert not (site.folder / ".gpuready/secrets").exists()
    assert all(site.key[:40] not in lab.sh(node, "journalctl --all") for node in NODES)


def test_a_rerun_changes_nothing(lab, site, job):
    starts = lab.starts(*NODES)
    assert site.play().changed == {}
    assert lab.starts(*NODES) == starts
