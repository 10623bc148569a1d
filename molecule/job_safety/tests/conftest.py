"""Submit jobs as a user, change Slurm as an admin, and put both back."""

import json
from dataclasses import dataclass

import pytest


@dataclass
class Outcome:
    succeeded: bool
    text: str


class Cluster:
    def __init__(self, lab):
        self.lab = lab
        self.running, self.held = [], []

    def submit(self, options, script):
        command = f"sbatch --parsable -o /dev/null --wrap '{script}' {options}"
        return self.lab.sh("ctl", command, "researcher")

    def run_job(self, options):
        """Start a job whose step writes a file for as long as it lives."""
        job = self.submit(options, 'srun sh -c "while sleep 0.5; do touch ~/alive-$SLURM_JOB_ID; done"')
        self.running.append(job)
        self.lab.until("ctl", f"test -e ~/alive-{job}", "researcher")
        return job

    def hold_job(self, options):
        self.held.append(self.submit(f"--hold {options}", "true"))
        return self.held[-1]

    def assert_alive(self, *jobs):
        """Slurm has each job as before, and the steps of those that ran still work."""
        jobs = jobs or (*self.running, *self.held)
        listing = self.lab.sh("ctl", "squeue -h -a -t all -O ArrayJobID,State,RestartCnt,Reason")
        states = {row[0]: row[1:] for row in map(str.split, listing.splitlines())}
        expected = {job: ["PENDING", "0", "JobHeldUser"] if job in self.held else ["RUNNING", "0"] for job in jobs}
        assert {job: states.get(job, [])[: len(expected[job])] for job in jobs} == expected
        if files := [f"~/alive-{job}" for job in jobs if job in self.running]:
            self.lab.sh("ctl", f"rm -f {' '.join(files)}", "researcher")
            self.lab.until("ctl", f"ls {' '.join(files)} >/dev/null 2>&1", "researcher")

    def cancel_all(self):
        self.lab.sh("ctl", "scancel -u researcher; rm -f ~researcher/alive-*")
        self.lab.until("ctl", 'test -z "$(squeue -h -a)"')
        self.running, self.held = [], []

    def argv(self, *arguments, inventory=None, playbook="playbooks/slurm.yml", **variables):
        inventory = inventory or self.lab.inventory
        return ["ansible-playbook", "-i", str(inventory), playbook, "-e", json.dumps(variables), *arguments]

    def attempt(self, *arguments, **more):
        """Run the slurm stage, which may fail: what became of the jobs is asked first."""
        done = self.lab.run(*self.argv(*arguments, **more))
        (self.lab.folder / "last-play.log").write_text(done.stdout + done.stderr)
        return Outcome(done.returncode == 0, " ".join((done.stdout + done.stderr).split()))

    def play(self, *arguments, **variables):
        return self.lab.play(*arguments, playbook="playbooks/slurm.yml", **variables)

    def files(self):
        return self.lab.sh("ctl", "md5sum /etc/slurm/*.conf")


@pytest.fixture(scope="session")
def cluster(lab):
    """Each test's first run replaces the config of the one before, and the last run is with the lab's own inventory."""
    made = Cluster(lab)
    yield made
    made.cancel_all()
    lab.sh("ctl", "scontrol show res -o | grep -o '^ReservationName=[^ ]*' | xargs -rn1 scontrol delete")
    lab.sh("ctl", "scontrol delete PartitionName=urgent", check=False)
    made.play()


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.cancel_all()
