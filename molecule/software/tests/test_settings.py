"""What a user's shell and jobs are given."""

import pytest


def variables(output):
    return dict(line.split("=", 1) for line in output.splitlines() if "=" in line)


def test_a_login_gets_the_sites_defaults_and_caches_outside_home(site):
    found = variables(site.sh("env"))
    assert found["SCRATCH"] == "/scratch/researcher"
    assert found["APPTAINER_CACHEDIR"] == "/var/tmp/gpuready-user-1001/apptainer/cache"
    assert "NCCL_SOCKET_IFNAME" not in found
    assert site.sh('stat -c %a "${APPTAINER_TMPDIR%/apptainer/*}"') == "700"


@pytest.mark.parametrize(
    ("line", "wanted"),
    [("", {"Account=project_42", "Requeue=0"}), ("#SBATCH --account=mine --requeue", {"Account=mine", "Requeue=1"})],
)
def test_a_scripts_own_lines_beat_the_sites_defaults(site, line, wanted):
    site.sh(f"printf '#!/bin/sh\\n{line}\\nscontrol show job $SLURM_JOB_ID' >show.slurm")
    assert wanted <= set(site.sbatch("show.slurm").split())


def test_output_is_appended(site):
    assert site.sh("echo earlier >log; sbatch -Q --wait -o log --wrap 'echo later'; cat log").split() == [
        "earlier",
        "later",
    ]


def test_modules_on_the_login_node_reach_each_node_with_its_own_values(site):
    script = "module load multigpu profile-rocm-tuning; export NCCL_NET_GDR_LEVEL=LOC; srun -w {} env"
    amd, nvidia = (variables(site.sh(script.format(node))) for node in ("amd1", "nv1"))
    assert (amd["NCCL_SOCKET_IFNAME"], nvidia["NCCL_SOCKET_IFNAME"]) == ("=hsn0", "=eth0")
    assert (amd["SLURM_JOB_PARTITION"], amd["NCCL_NET_GDR_LEVEL"], amd["MIOPEN_FIND_ENFORCE"]) == (
        "training",
        "LOC",
        "3",
    )
    assert site.lab.as_researcher("amd1", f"test -d {amd['MIOPEN_USER_DB_PATH']} && echo kept") == "kept"
    assert (
        variables(site.sh("module load multigpu; module purge; env"))
        .keys()
        .isdisjoint({"SBATCH_PARTITION", "GLOO_SOCKET_IFNAME"})
    )


def test_hips_mask_replaces_rocrs(site):
    found = variables(
        site.sbatch("-w amd1 --gres=gpu:2 --wrap 'srun --gres=gpu:1 env'", "module load profile-hip-devices")
    )
    assert (found["HIP_VISIBLE_DEVICES"], "ROCR_VISIBLE_DEVICES" in found) == ("0", False)


def test_module_works_with_no_login_shell_and_no_environment(site):
    script = (
        "srun --export=NONE /bin/bash -c 'module load pytorch; python -c \"import sys; print(sys.version_info[:2])\"'"
    )
    assert site.sh(script) == "(3, 12)"


def test_the_jupyter_kernel_runs_the_environment(site):
    program = (
        "from jupyter_client.manager import run_kernel\n"
        "with run_kernel(kernel_name='tensorflow-2.20.0') as client:\n"
        "    client.execute_interactive('import sys; print(sys.prefix)', timeout=60)"
    )
    assert "tensorflow-2.20.0" in site.sh(f'module load tensorflow; python -c "{program}"')


def test_a_users_credentials_are_theirs_alone(site):
    path = "~/.config/enroot/.credentials"
    assert site.sh(f"stat -c '%U %a' {path}; cat {path}").splitlines() == [
        "researcher 600",
        f"machine {site.address} login puller password {site.password}",
    ]


def test_pyxis_still_works_after_a_reboot(site):
    site.lab.run("podman", "restart", "--time=0", site.lab.containers.container("nv1"))
    site.lab.until("nv1", "systemctl is-active -q slurmd")
    site.lab.until("ctl", "{ scontrol update nodename=nv1 state=resume; sinfo -h -n nv1 -o %T | grep -qx idle; }")
    assert "NVIDIA_VISIBLE_DEVICES=void" in site.sh("srun -w nv1 --container-image=/opt/gpuready/images/torch.sqsh env")
