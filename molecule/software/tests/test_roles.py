"""Images and Pyxis, when all is well and when it is not."""

import json
import subprocess

import pytest

NODES = ("ctl", "nv1", "nv2", "amd1", "amd2")
SYSTEM = "srun -w amd2 apptainer exec /opt/gpuready/images/{}.sif cat /etc/os-release"
IN_PYXIS = "srun -w amd1 --container-image=/opt/gpuready/images/torch.sqsh cat /etc/os-release"


def images(site, *entries, succeeds=True, **variables):
    others = {"environments_list": [], "images_list": list(entries)}
    return site.lab.play(playbook="playbooks/images.yml", succeeds=succeeds, **others, **variables)


def test_another_run_changes_nothing_fetches_nothing_and_shows_no_password(site):
    lab = site.lab
    before = lab.starts(*NODES), site.requests()
    play = lab.play("-vvv", "--diff")
    assert play.changed == {}
    assert (lab.starts(*NODES), site.requests()) == before
    logs = [play.output, site.first_run, *(lab.sh(node, "journalctl --all") for node in NODES)]
    assert [site.password[:16] in log for log in logs] == [False] * len(logs)
    assert f"is pinned to {site.digests[0]}" in logs[1]
    assert lab.sh("ctl", "stat -c %U /sw/gpuready/image-store/*").split()[:2] == ["software"] * 2


def test_validation_runs_every_environment_and_image(site):
    report = site.lab.check("--hosts", "amd1,amd2")
    assert report["problems"] == {}
    passed = {(r["check"], r["subject"], r["message"]) for r in report["results"] if r["status"] == "pass"}
    for name in ("torch.sif", "torch.sqsh", "pytorch/0.1-image"):
        assert ("env.starts", name, "the job is inside the image") in passed
        assert ("env.devices", name, "the job opens its GPU and 2 RDMA adapters") in passed
        assert ("env.trains", name, "4 ranks on 2 nodes trained over gloo") in passed
    assert ("env.trains", "tensorflow/2.20.0", "TensorFlow 2.20.0 trained with XLA") in passed


def test_an_image_on_a_cluster_with_no_inventory(site):
    lab = site.lab
    reach = ["--hosts", "admin@nv1", "--ssh-config", lab.folder / "ssh_config", "--job-user", "researcher"]
    reach += ["--simulated", "--json", "-"]
    done = lab.run("gpuready", "check", *reach, "--image", "/opt/gpuready/images/torch.sif", "--launcher", "srun")
    results = {r["check"]: r["message"] for r in json.loads(done.stdout)["results"] if r["status"] == "pass"}
    assert done.returncode == 0, done.stderr
    assert (results["env.starts"], results["job.single_node"]) == (
        "the job is inside the image",
        "2 ranks trained over gloo",
    )
    assert "libraries that it needs exist" in results["env.fabric"]


def test_a_job_that_never_enters_its_image_is_caught(site):
    stay_outside = "printf '#!/bin/sh\\nshift 3; exec \"$@\"' | install /dev/stdin /usr/bin/enroot"
    site.lab.sh("nv1", f"mv /usr/bin/enroot /usr/bin/enroot.kept; {stay_outside}")
    try:
        problems = site.lab.check("--hosts", "nv1", "--image", "torch.sqsh")["problems"]
    finally:
        site.lab.sh("nv1", "mv /usr/bin/enroot.kept /usr/bin/enroot")
    assert problems["env.starts", "nv1"]["message"] == "the job ran on the host, outside the image"


def test_a_wrong_digest_or_password_is_named_and_the_old_image_stays(site):
    play = images(site, site.image(digest="sha256:" + "0" * 64), succeeds=False)
    assert "has no image lab/torch with the digest sha256:000" in play.text
    login = {**site.variables["images_credentials"][0], "password": "not-the-password"}
    play = images(site, site.image(digest=site.digests[1]), images_credentials=[login], succeeds=False)
    assert "refuses puller: the password in images_credentials is wrong" in play.text
    assert "Lab image 1" in site.sh(SYSTEM.format("torch"))


def test_an_interrupted_pull_leaves_the_old_image_and_the_next_run_finishes(site):
    lab, newer = site.lab, site.image(digest=site.digests[1])
    # Kill the installer and all that it has started, between the first format and the second.
    cut = "until pgrep -f 'fix-perm[s]'; do sleep 0.02; done; pkill -9 -f 'python3 -I [-]$|fix-perm[s]'"
    with subprocess.Popen(["ssh", "-F", lab.folder / "ssh_config", "root@ctl", f'timeout 60 sh -c "{cut}"']):
        images(site, newer, succeeds=False)
    assert "Lab image 1" in site.sh(SYSTEM.format("torch"))
    images(site, newer)
    assert "Lab image 2" in site.sh(SYSTEM.format("torch"))
    assert lab.sh("ctl", "ls /var/tmp /sw/gpuready/image-store | grep -c 'gpuready-image\\|partial' || true") == "0"


def test_images_from_a_url_a_file_and_a_definition(site):
    lab = site.lab
    digest = lab.sh("ctl", "cp -L /opt/gpuready/images/torch.sif /srv/www/a.sif; sha256sum </srv/www/a.sif")[:64]
    lab.run("scp", "-F", lab.folder / "ssh_config", "root@ctl:/opt/gpuready/images/torch.sqsh", lab.folder / "b.sqsh")
    (lab.folder / "release").write_text("copied in\n")
    (lab.folder / "c.def").write_text(
        f"Bootstrap: docker\nFrom: {site.address}:5000/lab/torch:2\n%files\n  release /etc/os-release\n"
        "%post\n  echo and built >>/etc/os-release\n"
    )
    requests = site.requests()
    from_url = {"name": "a", "source": f"http://{site.address}:8000/a.sif", "digest": digest}
    images(site, site.image(), from_url, {"name": "b", "source": "b.sqsh"})
    assert site.requests() == requests  # the first version is still there
    built = {"name": "c", "source": "c.def", "files": ["release"], "insecure": True, "formats": ["sif"]}
    images(site, site.image(), built, gpuready_software_dir="")
    assert site.sh(SYSTEM.format("c")) == "copied in\nand built"
    assert lab.sh("amd2", "readlink /opt/gpuready/images/c.sif").startswith("/opt/gpuready/image-store/")
    assert all("Lab image" in site.sh(script) for script in (SYSTEM.format("a"), IN_PYXIS.replace("torch.", "b.")))
    play = images(site, {**from_url, "digest": "1" * 64}, succeeds=False)
    assert f"its SHA-256 is {digest}, and {'1' * 64} is expected" in play.text
    images(site, site.image())


@pytest.fixture
def pyxis(site):
    return lambda **variables: site.lab.play(playbook="playbooks/pyxis.yml", **variables)


def test_a_pyxis_for_another_slurm_never_reaches_it(site, pyxis):
    slurm = site.sh("srun --version").split()[-1]
    play = pyxis(pyxis_packages=["pyxis-other.deb"], succeeds=False)
    assert f"is built for Slurm 23.11.4, and this is Slurm {slurm}. The Pyxis that was there stays" in play.text
    assert "Lab image" in site.sh(IN_PYXIS)

    # As after an upgrade of Slurm: the plugin in use no longer fits, and no job starts.
    for node in NODES:
        site.lab.sh(
            node, "for copy in /usr/local/lib/gpuready/pyxis/*/; do install /usr/lib/slurm/spank_pyxis.so $copy; done"
        )
    assert ("pyxis.plugin", "amd1") in site.lab.check("--level", "quick")["problems"]
    site.lab.sh("amd1", "systemctl restart slurmd || true")
    assert "Slurm goes on without it" in pyxis(pyxis_packages=["pyxis-other.deb"], succeeds=False).text
    assert site.sh("srun -w amd1 hostname") == "amd1"

    job = site.sh("sbatch --parsable -w amd1 -o /dev/null --wrap 'sleep 200'")
    site.lab.until("ctl", f"squeue -h -j {job} -t running | grep -q .")
    pyxis()
    assert "Lab image" in site.sh(IN_PYXIS)
    assert site.sh(f"squeue -h -j {job} -o %T") == "RUNNING"
    site.lab.cancel(job)
