"""What the cluster keeps for an ordinary user, who has installed nothing."""

import pytest

FOLDER = "~/evidence-test"
NAME = "evidence-test"


@pytest.fixture
def shell(lab):
    lab.sh("ctl", f"mkdir -p {FOLDER}", "researcher")
    try:
        yield lambda script: lab.sh("ctl", f"cd {FOLDER}\n{script}", "researcher")
    finally:
        lab.sh("ctl", f"scancel -n {NAME}", "researcher")
        wait_for_the_jobs(lab)
        lab.sh("ctl", f"rm -rf {FOLDER}", "researcher")


def wait_for_the_jobs(lab):
    """A job stays in the queue until its Epilog has ended."""
    lab.until("ctl", f'test -z "$(squeue -h -n {NAME})"')


def test_the_command_is_on_a_login_nodes_path_and_a_jobs(lab, shell):
    assert shell("command -v gpuready") == "/usr/local/bin/gpuready"
    assert "gpu.ecc" in shell("gpuready explain gpu.ecc")
    assert shell(f"srun -J {NAME} -w amd1 gpuready --version") == shell("gpuready --version")
    assert lab.sh("amd1", "find /usr/local/lib/gpuready/command.pyz.d -name 'why_command.*.pyc'")


def test_a_jobs_dumps_have_its_id(shell):
    script = "'echo $SLURM_JOB_ID $HOME $TORCH_NCCL_DEBUG_INFO_TEMP_FILE'"
    job, home, prefix = shell(f"srun -J {NAME} -w nv1 sh -c {script}").split()
    assert prefix == f"{home}/.cache/torch/job_{job}_trace_rank_"


@pytest.mark.parametrize(
    ("node", "index", "words"), [("nv2", 1, "119, pid=4021, Timeout"), ("amd2", 0, "GPU reset(1) failed")]
)
def test_a_gpu_fault_reaches_only_the_job_that_had_the_gpu(lab, shell, node, index, words):
    """The fault strikes the GPU with the highest PCI address. The AMD driver, and so Slurm, counts that one first."""
    wait = "'echo gpu $SLURM_JOB_GPUS; until [ -e go ]; do sleep 0.2; done; exit 1'"
    submit = f"sbatch --parsable -J {NAME} -w {node} --gres=gpu:1 --mem=100M --wrap {wait}"
    jobs = shell(f"{submit}\n{submit}").split()
    for job in jobs:
        lab.until("ctl", f"grep -q gpu {FOLDER}/slurm-{job}.out", "researcher")
    by_gpu = sorted(jobs, key=lambda job: shell(f"cat slurm-{job}.out"))
    struck, spared = by_gpu[index], by_gpu[1 - index]
    try:
        with lab.all_broken({node: ["gpu-log-error"]}):
            shell("touch go")
            wait_for_the_jobs(lab)
        line = shell(f"tail -n 1 slurm-{struck}.out")
        assert line.startswith(f"gpuready: GPU fault on {node} during job {struck}: ")
        assert words in line
        assert shell(f"cat slurm-{spared}.out") == f"gpu {1 - index}"
        assert shell("ls ~/.cache/gpuready | grep gpu_faults") == f"job_{struck}_gpu_faults_{node}"
        assert words in shell(f"rm slurm-{struck}.out; gpuready why {struck}")
        assert "DRAIN" not in shell(f"scontrol show node {node}")
    finally:
        shell("rm -rf ~/.cache/gpuready")


def test_a_script_passes_a_signal_on_keeps_the_status_and_ends_with_the_answer(lab, shell):
    shell("gpuready script --launcher command --cpus-per-gpu 1 >job.slurm")
    task = """'trap "echo checkpoint; exit 7" USR1; echo started; while sleep 0.2; do :; done'"""
    job = shell(f"sbatch --parsable -J {NAME} -w nv2 job.slurm sh -c {task}")
    lab.until("ctl", f"grep -q started {FOLDER}/slurm-{job}.out", "researcher")
    shell(f"scancel --batch --signal=USR1 {job}")
    wait_for_the_jobs(lab)
    output = shell(f"cat slurm-{job}.out")
    assert output.splitlines().count("checkpoint") == 1
    assert f"job {job}: " in output.partition("checkpoint")[2]
    assert "ExitCode=7:0" in shell(f"scontrol show job {job}").split()


def test_a_cancelled_scripts_task_has_time_to_save_its_work(lab, shell):
    shell("gpuready script --launcher command --cpus-per-gpu 1 >job.slurm")
    task = """'trap "sleep 3; touch saved; exit 7" TERM; echo started; while :; do sleep 0.2; done'"""
    job = shell(f"sbatch --parsable -J {NAME} -w nv2 job.slurm sh -c {task}")
    lab.until("ctl", f"grep -q started {FOLDER}/slurm-{job}.out", "researcher")
    shell(f"scancel {job}")
    wait_for_the_jobs(lab)
    assert "saved" in shell("ls").split(), shell(f"cat slurm-{job}.out")
