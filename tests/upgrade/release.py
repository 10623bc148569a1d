"""The last release, as a checkout that is taken from this repository's history."""

import os
import subprocess
from pathlib import Path

COMMIT = "e2aa4c38275af9a1e6122b2910b77e246a406dc6"
ROOT = Path(__file__).parents[2]


class NotInHistory(Exception):
    pass


class Release:
    def __init__(self, folder):
        archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
        if archive.returncode:
            raise NotInHistory(f"This clone lacks the release {COMMIT[:7]}. Run `git fetch --unshallow`.")
        subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=folder, check=True)
        self.folder = folder

    def run(self, *argv, statuses=(0,)):
        """Run a command in the release's checkout, with the release's code. Return its standard output."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
        done = subprocess.run(
            [str(word) for word in argv],
            cwd=self.folder,
            env={**inherited, "PYTHONPATH": f"{self.folder}/validation:{self.folder}"},
            input="",
            capture_output=True,
            text=True,
            timeout=1800,
        )
        assert done.returncode in statuses, done.stdout + done.stderr
        return done.stdout


def lost(old, new, path=""):
    """Return each place in the JSON `old` whose value `new` does not have. To know more is no loss."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key, value in old.items() for place in lost(value, new.get(key), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for index, pair in enumerate(zip(old, new)) for place in lost(*pair, f"{path}[{index}]")]
    return [] if old is None or old == new else [f"{path}: {old!r} became {new!r}"]
