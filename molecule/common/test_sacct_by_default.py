"""A new cluster whose inventory says nothing of accounting."""

import json

import pytest
import yaml

FOLDER = "~/sacct-test"


@pytest.fixture
def host(lab):
    inventory = yaml.safe_load(lab.inventory.read_text())["all"]
    assert "accounting_enabled" not in inventory["vars"]
    controller = next(iter(inventory["children"]["slurm_control"]["hosts"]))
    lab.sh(controller, f"mkdir -p {FOLDER}", "researcher")
    yield controller
    lab.sh(controller, f"rm -rf {FOLDER}", "researcher")


def failed_job(lab, host):
    wrap = """--wrap "srun python3 -c 'raise ValueError(3)'" """
    job = lab.sh(host, f"cd {FOLDER}; sbatch --parsable -J sacct-test --gres=gpu:1 {wrap}", "researcher")
    lab.until(host, 'test -z "$(squeue -h -n sacct-test)"')
    return job


def why(lab, host, arguments):
    return json.loads(lab.sh(host, f"gpuready why {arguments} --json - 2>/dev/null", "researcher"))


def wait_for_the_record(lab, host, job):
    """Before 24.11, slurmctld sends a job's own record every 5 s. Until then, sacct lists a shorter job as root's."""
    fields, record = "User,State,ExitCode,AllocTRES", "^researcher|FAILED|1:0|.*gres/gpu=1"
    lab.until(host, f"sacct -nPX -j {job} -o {fields} | grep -q '{record}'", "researcher")


def test_a_user_in_no_account_runs_a_job_and_sacct_and_why_have_it(lab, host):
    assert lab.sh(host, "sacctmgr -nP show user researcher") == ""
    job = failed_job(lab, host)
    wait_for_the_record(lab, host, job)
    node = lab.sh(host, f"sacct -nPX -j {job} -o NodeList")
    answer = why(lab, host, job)
    assert (answer["cause"], answer["host"]) == ("user_code", node), answer
    assert any(line.startswith("Slurm: step ") for line in answer["evidence"]), "only sacct has the steps"

    # Only the database knows of a drain that is over.
    update = f"scontrol update nodename={node}"
    lab.sh(host, f"{update} state=drain reason=a-past-drain; sleep 1; {update} state=resume")
    lab.until(host, f"gpuready why {job} | grep -q a-past-drain", "researcher")

    listed = {each["job"]: each for each in why(lab, host, "--failed 2")["jobs"]}
    assert listed[job] == {"job": job, "user": "researcher", "cause": "user_code", "host": node, "nodes": [node]}


def test_jobs_run_without_slurmdbd_and_are_recorded_later(lab, host):
    try:
        lab.sh(host, "systemctl stop slurmdbd")
        job = failed_job(lab, host)
        assert why(lab, host, job)["cause"] == "user_code"
        report = lab.check("--level", "quick")
        assert report["verdict"] == "ready", report["summary"]
        assert any("sacct does not work" in result["message"] for result in report["results"])
    finally:
        lab.sh(host, "systemctl start slurmdbd")
    wait_for_the_record(lab, host, job)
