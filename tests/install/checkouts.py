"""Copies of this checkout, and shells that know nothing of its .venv."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def copy_checkout(target):
    """Copy what git tracks or would track, with changes that are not committed."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if name and os.path.lexists(ROOT / name) and not name.startswith((".lab", ".tools", ".venv")):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name, follow_symlinks=False)
    return target


class Shell:
    def __init__(self, folder, *first_on_path, **variables):
        self.folder = folder
        ours = ("ANSIBLE_", "PYTHON", "PYTEST_", "VIRTUAL_ENV")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        path = ":".join([*map(str, first_on_path), "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"])
        self.environment = {**inherited, "PATH": path, **{name: str(value) for name, value in variables.items()}}

    def run(self, *argv, status=0, folder=None, **variables):
        """Return standard output and error together."""
        done = subprocess.run(
            list(map(str, argv)),
            cwd=folder or self.folder,
            env={**self.environment, **variables},
            input="",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )
        assert done.returncode == status, done.stdout
        return done.stdout
