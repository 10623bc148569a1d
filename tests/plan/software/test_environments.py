import os
import re
import subprocess
import sys
import venv

import pytest
from packaging.requirements import Requirement

from gpuready.common.errors import InputError
from gpuready.common.snapshot import Slurm
from gpuready.node.effects import ToolFailed, output_or_fail
from gpuready.plan.model.installers import MICROMAMBA
from gpuready.plan.software.presets import PRESETS, XLA_SETUP, PresetRequest
from gpuready.probe.machine import Machine
from tests.builders import record
from tests.plan.software.conftest import content, steps

TENSORFLOW = {"name": "tensorflow", "version": "2.19.1", "preset": "tensorflow"}
IMAGE = {"name": "torch", "source": "docker://registry.test/torch:1"}


def node(model, driver):
    made = record(model=model)
    made.drivers[0].version = driver
    return made


@pytest.mark.parametrize(
    ("preset", "model", "driver", "build"),
    [
        ("pytorch", "h100", "580.105.08", "cu130"),
        ("pytorch", "h100", "535.261.03", "cu126"),
        ("pytorch", "v100", "580.105.08", "cu126"),
        ("pytorch", "b200", "595.1", "cu130"),
        ("pytorch", "b200", "570.211.01", "cu129"),
        ("pytorch", "mi300x", "6.16", "rocm7.2"),
        ("tensorflow", "v100", "580.105.08", "cu12"),
        ("tensorflow", "mi300x", "6.16", "rocm7.2"),
    ],
)
def test_the_build_fits_vendor_driver_and_gpu(preset, model, driver, build):
    assert PRESETS[preset].build_for(node(model, driver), "2.19.1") == build


@pytest.mark.parametrize(
    ("preset", "cause"), [("pytorch", "Blackwell needs 570"), ("tensorflow", "predates Blackwell")]
)
def test_blackwell_with_old_software_has_no_build(preset, cause):
    with pytest.raises(InputError, match=cause):
        PRESETS[preset].build_for(node("b200", "565.1"), "2.19.1")


def commands(plan):
    return [" ".join(command["argv"]) for step in steps(plan, "BuildPrefix") for command in step["commands"]]


def test_a_failed_conda_install_names_the_package_that_the_channel_lacks(plans, login_node, tmp_path):
    (tmp_path / "channel/noarch").mkdir(parents=True)
    (tmp_path / "channel/noarch/repodata.json").write_text("{}")
    given = {
        "environments_conda_channel": (tmp_path / "channel").as_uri(),
        "environments_list": [{"name": "typo", "version": "1", "conda": ["numpyy"]}],
        "gpuready_software_dir": "/sw",
    }
    (step,) = (step for step in steps(plans("environments", **given)["ctl"], "BuildPrefix") if "typo" in step["folder"])
    micromamba = str(login_node().path(MICROMAMBA))
    argv = [word.replace(MICROMAMBA, micromamba) for word in step["commands"][0]["argv"]]
    argv = [word.replace("--prefix=/sw", f"--prefix={tmp_path}") for word in argv]
    with pytest.raises(ToolFailed, match=r"numpyy.* does not exist"):
        output_or_fail(Machine().run("env", f"HOME={tmp_path}", f"MAMBA_ROOT_PREFIX={tmp_path}", *argv), "It failed")


def test_shared_storage_has_one_installer_for_each_build(plans):
    planned = plans("environments", gpuready_software_dir="/sw")
    assert [name for name, plan in planned.items() if commands(plan)] == ["ctl", "amd1"]
    assert all(map(commands, plans("environments").values()))


def test_a_host_with_no_gpu_installs_the_gpu_nodes_builds(plans):
    own = {"name": "own", "version": "1", "conda": ["jax"]}
    planned = plans("environments", environments_list=[TENSORFLOW, own], gpuready_software_dir="/sw")
    login, amd = ("\n".join(commands(planned[name])) for name in ("ctl", "amd1"))
    assert all(
        text in login
        for text in ("whl/cu130 torch==2.13.0", "tensorflow[and-cuda]==2.19.1", "CONDA_OVERRIDE_CUDA=13.0")
    )
    assert "--find-links=https://repo.radeon.com/rocm/manylinux/rocm-rel-7.2/ tensorflow-rocm==2.19.1" in amd
    assert '"CONDA_OVERRIDE_CUDA"' in content(planned["ctl"], "mamba.lua")


@pytest.mark.parametrize(
    ("wheel", "fits"), [("2.20.0.dev0+selfbuilt", True), ("2.20.0", True), ("2.19.1", False), ("2.20.1", False)]
)
def test_amds_tensorflow_2_20_is_found_under_its_own_version(wheel, fits):
    (run,) = PRESETS["tensorflow"].recipe(PresetRequest("2.20.0", "rocm7.2", "x86_64", False, "{rocm}", [])).pip
    assert Requirement(run[1]).specifier.contains(wheel) is fits


def test_more_packages_cannot_bring_another_pytorch(plans):
    entry = {"name": "v", "version": "2.13.0", "preset": "pytorch", "pip": ["torchvision", "transformers"]}
    runs = [
        c
        for c in commands(plans("environments", environments_list=[entry], environments_pytorch=False)["nv1"])
        if "pip install" in c
    ]
    assert [run.partition("--quiet ")[2].rpartition("/")[2] for run in runs] == [
        "cu130 torch==2.13.0 torchvision",
        "torch==2.13.0 transformers",
    ]


def test_an_update_gets_a_new_folder_and_link_and_all_nodes_share_the_path(plans):
    def places(*pip):
        planned = plans(
            "environments", environments_list=[{**TENSORFLOW, "pip": list(pip)}], environments_pytorch=False
        )
        links = [entry for plan in planned.values() for entry in plan["files"] if "/modules/tens" in entry["path"]]
        return {entry["path"] for entry in links}, {entry["target"] for entry in links}

    (old_links, old_folders), (new_links, new_folders) = places(), places("pandas")
    assert (len(old_links), len(old_folders)) == (1, 2)
    assert old_links.isdisjoint(new_links)
    assert old_folders.isdisjoint(new_folders)


def test_another_build_does_not_replace_an_environment_under_a_job(plans):
    def links(plan):
        return [entry["path"] for entry in plan["files"] if "/modules/pytorch" in entry["path"]]

    (link,) = links(plans("environments")["nv1"])

    def after_a_new_driver(hosts):
        for name, steps_running in (("nv1", 1), ("nv2", 0)):
            hosts[name].setup.links[link] = "/opt/gpuready/envs/pytorch-cu126"
            hosts[name].seen.slurm = Slurm(running_steps=steps_running)
        hosts["amd1"].seen.slurm = Slurm(running_steps=1)

    planned = plans("environments", after_a_new_driver)
    assert [links(planned[name]) for name in ("nv1", "nv2", "amd1")] == [[], [link], [link]]
    assert [planned[name]["moves_links"] for name in ("nv1", "nv2", "amd1")] == [True, True, False]
    assert "nv1 runs jobs, so pytorch/" in planned["nv1"]["warnings"][0]


def test_tensorflow_finds_cuda_for_xla_and_a_users_flag_wins(tmp_path):
    venv.create(tmp_path)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    python, program = tmp_path / "bin/python", XLA_SETUP.read_text()
    assert "did not bring it" in subprocess.run([python, "-c", program], capture_output=True, text=True).stderr
    for folder in ("nvidia/cuda_nvcc/nvvm/libdevice", "nvidia/cusolver/lib", "tensorflow"):
        (packages / folder).mkdir(parents=True)
    (packages / "nvidia/cusolver/lib/libcusolver.so.11").touch()
    subprocess.run([python, "-c", program], check=True)

    def flags(given):
        show = [python, "-c", "import os; print(os.environ['XLA_FLAGS'])"]
        return subprocess.check_output(show, env={"XLA_FLAGS": given}, text=True).strip()

    assert flags("--xla_dump_to=x") == f"--xla_gpu_cuda_data_dir={packages}/nvidia/cuda_nvcc --xla_dump_to=x"
    assert flags("--xla_gpu_cuda_data_dir=/mine") == "--xla_gpu_cuda_data_dir=/mine"
    assert (packages / "tensorflow/libcusolver.so.11").exists()


@pytest.mark.parametrize(("host", "flags"), [("nv1", ["--nv"]), ("amd1", ["--rocm"]), ("ctl", [])])
def test_a_container_module_passes_the_nodes_flag_and_the_users_words(plans, tmp_path, host, flags):
    entry = {"name": "torch", "version": "1", "image": "torch"}
    planned = plans("environments", images_list=[IMAGE], environments_list=[entry])
    recorder = f"#!{sys.executable}\nimport sys; print(*sys.argv[1:], sep='\\0', end='')"
    for name, text in (("torchrun", content(planned[host], "bin/in-image")), ("apptainer", recorder)):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}"}
    words = subprocess.check_output([tmp_path / "torchrun", "a $b"], env=environment, text=True).split("\0")
    assert words[: len(flags) + 2] == ["exec", *flags, "/opt/gpuready/images/torch.sif"]
    assert words[-4:] == ["python3", "-m", "torch.distributed.run", "a $b"]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([{"name": "a b", "version": "1"}], "may hold only"),
        ([{"name": "gpu", "version": "1"}], "not name our modules"),
        ([{"name": "a", "version": 2.10}], "put version in quotes"),
        ([TENSORFLOW, TENSORFLOW], "twice"),
        ([{**TENSORFLOW, "version": "new"}], "set preset_version"),
        ([{**TENSORFLOW, "build": "cu130"}], "the build 'cu130'"),
        ([{**TENSORFLOW, "source": "conda-forge"}], "cpu build only"),
        ([{"name": "a", "version": "1", "kind": "venv", "conda": ["x"]}], "takes no conda"),
        ([{"name": "a", "version": "1", "image": "toch"}], "Did you mean torch"),
        ([{"name": "a", "version": v, "default": True} for v in "12"], "only one version of a"),
    ],
)
def test_a_bad_list_stops_the_preflight(plans, entries, cause):
    with pytest.raises(InputError, match=cause):
        plans("base", environments_list=entries, images_list=[IMAGE])


def test_the_default_is_the_highest_version_that_is_still_declared(plans):
    listed = [{"name": "tools", "version": version} for version in ("1.10", "1.9")]
    assert content(plans("environments", environments_list=listed)["nv1"], "tools/default") == "1.10.lua"


def test_the_modules_call_only_what_lmod_6_6_has(plans):
    """Ubuntu 22.04 has that release. The names are among those of its src/sandbox.lua."""
    known = """append_path capture family find getenv gsub help ipairs mode myModuleFullName myShellName prepend_path
        pushenv set_shell_function setenv whatis"""
    given = {"environments_list": [{"name": "boxed", "version": "1", "image": "torch"}], "images_list": [IMAGE]}
    files = [entry for role in ("profiles", "environments") for entry in plans(role, **given)["nv1"]["files"]]
    code = "".join(entry["content"] for entry in files if entry["path"].endswith(".lua"))
    called = set(re.findall(r"(\w+)\(", re.sub(r'"(\\.|[^"\\])*"', "", code)))
    assert "myShellName" in called
    assert called <= set(known.split())


@pytest.mark.parametrize("preset", ["pytorch", "tensorflow"])
@pytest.mark.parametrize("from_conda", [True, False])
@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_presets_bring_py_spy_from_where_it_is_built(preset, from_conda, arch):
    recipe = PRESETS[preset].recipe(PresetRequest("2.19.1", "cpu", arch, from_conda, "https://index.test", []))
    assert ("py-spy" in recipe.conda, ["py-spy"] in recipe.pip) == (arch == "x86_64", arch != "x86_64")
