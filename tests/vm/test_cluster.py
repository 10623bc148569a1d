"""One cluster's life: an environment on root-squashed NFS, a reboot for a kernel setting, and jobs after it."""

import json

SETTING = {"rocm_kernel_settings": True}
KERNEL_OPTIONS = {"iommu=pt", "pci=realloc=off"}
# ENXIO: the cgroup let the call through, and no driver is behind the file. EPERM: it did not.
OPEN_GPUS = """
import errno, json, os
outcomes = {}
for minor in (128, 136):
    try:
        os.close(os.open(f"/dev/dri/renderD{minor}", os.O_RDWR))
    except OSError as error:
        outcomes[minor] = errno.errorcode[error.errno]
print(json.dumps(outcomes))
"""


def boot_id(cluster):
    return cluster.sh("amd1", "cat /proc/sys/kernel/random/boot_id")


def kernel_options(cluster):
    return set(cluster.sh("amd1", "cat /proc/cmdline").split())


def test_the_guests_have_cgroup_v2(cluster):
    assert [cluster.sh(node, "stat -f -c %T /sys/fs/cgroup") for node in ("ctl", "amd1")] == ["cgroup2fs"] * 2


def test_the_environment_was_installed_over_nfs_by_its_owner(cluster):
    assert cluster.sh("amd1", "findmnt -nro SOURCE,FSTYPE /sw") == f"{cluster.addresses['ctl']}:/sw nfs4"
    markers = "/sw/gpuready/envs/{pytorch,openmpi}-*/.gpuready-complete"
    assert cluster.sh("ctl", f"stat -c %U /sw {markers}").split() == ["software"] * 3
    installers = [node for node in ("ctl", "amd1") if cluster.ssh(node, "test -e /opt/gpuready/bin/micromamba")[0] == 0]
    assert installers == ["amd1"]


def test_root_is_squashed(cluster):
    assert "Permission denied" in cluster.ssh("amd1", "touch /sw/by-root")[1]
    cluster.sh("ctl", "install -d -m 1777 /home/anyone")
    assert cluster.sh("amd1", "touch /home/anyone/by-root; stat -c %U /home/anyone/by-root") == "nobody"


def test_only_the_clusters_addresses_may_mount(cluster):
    exports = {tuple(line.split("(")[0].split()) for line in cluster.sh("ctl", "cat /var/lib/nfs/etab").splitlines()}
    assert exports == {(path, cluster.addresses["amd1"]) for path in ("/home", "/sw")}
    status, output = cluster.ssh("ctl", "mount -t nfs -o retry=0 127.0.0.1:/sw /mnt")
    assert (status != 0, "access denied by server" in output) == (True, True), output


def test_without_permission_a_reboot_is_only_asked_for(cluster):
    before = boot_id(cluster)
    play = cluster.play("--tags=rocm", **SETTING)
    warnings = [part.partition("TASK [")[0] for part in play.text.split("[WARNING]")[1:]]
    assert any(all(word in text for word in ("amd1", "iommu=pt", "gpuready_allow_reboot")) for text in warnings)
    assert boot_id(cluster) == before
    assert not KERNEL_OPTIONS & kernel_options(cluster)


def test_with_permission_the_node_reboots_and_is_in_service_again(cluster):
    before = boot_id(cluster)
    cluster.play(**SETTING, gpuready_allow_reboot=True)
    assert boot_id(cluster) != before
    assert kernel_options(cluster) >= KERNEL_OPTIONS
    assert cluster.sh("ctl", "sinfo -h -n amd1 -o %T") == "idle"


def test_a_job_opens_only_its_own_gpu(cluster):
    def outcomes(*options):
        script = f"srun --quiet {' '.join(options)} python3 -"
        return sorted(json.loads(cluster.sh("amd1", script, "researcher", OPEN_GPUS.encode())).values())

    assert outcomes() == ["EPERM", "EPERM"]
    assert outcomes("--gres=gpu:1") == ["ENXIO", "EPERM"]
    assert outcomes("--gres=gpu:2") == ["ENXIO", "ENXIO"]


def test_a_job_may_lock_any_memory_whatever_its_submitter_may(cluster):
    assert cluster.sh("amd1", "ulimit -l 64; srun --quiet bash -c 'ulimit -l'", "researcher") == "unlimited"


def test_a_job_imports_from_the_environment_on_nfs(cluster):
    program = "import os, torch; print(os.path.realpath(torch.__file__))"
    output = cluster.sh("amd1", f"module load pytorch; srun --gres=gpu:1 python -c '{program}'", "researcher")
    assert output.splitlines()[-1].startswith("/sw/gpuready/envs/"), output


def test_another_run_changes_nothing(cluster):
    before = boot_id(cluster)
    assert cluster.play(**SETTING, gpuready_allow_reboot=True).changed == set()
    assert boot_id(cluster) == before
