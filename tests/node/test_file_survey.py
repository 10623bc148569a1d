"""What the probe says of a file, against what the real `files` module then finds to do."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpuready.common import bundle, remote
from gpuready.node import file_survey

MODULE = Path(__file__).parents[2] / "plugins/modules/files.py"


def run_module(folder, entries, check=False):
    arguments = {
        "files": entries,
        "index": str(folder / "index"),
        "pending_dir": str(folder / "pending"),
        "_ansible_check_mode": check,
    }
    request = json.dumps({"ANSIBLE_MODULE_ARGS": arguments})
    return json.loads(subprocess.run([sys.executable, MODULE], input=request, capture_output=True, text=True).stdout)


def is_known(folder, entry):
    return file_survey.describe_entry(entry) in file_survey.describe_all(folder / "index", (str(folder),))


def relink(path, target):
    path.unlink()
    path.symlink_to(target)


def move_behind_a_link(path):
    path.rename(f"{path}.real")
    path.symlink_to(f"{path}.real")


TEXT, LINK = {"content": "ours ✓\n"}, {"state": "link", "target": "nowhere"}
SECRET = {"secret_base64": base64.b64encode(b"\xff key").decode(), "mode": "0400"}
# The entry, what then happens to its path, and how the entry changes.
CASES = {
    "same text": (TEXT, None, {}),
    "edited": (TEXT, lambda path: path.write_text("theirs"), {}),
    "deleted": (TEXT, Path.unlink, {}),
    "made private": (TEXT, lambda path: path.chmod(0o600), {}),
    "made setuid": (TEXT, lambda path: path.chmod(0o4644), {}),
    "kept elsewhere": (TEXT, move_behind_a_link, {}),
    "new text": (TEXT, None, {"content": "other"}),
    "new mode": (TEXT, None, {"mode": "0755"}),
    "new owner": (TEXT, None, {"owner": "daemon"}),
    "to be removed": (TEXT, None, {"state": "absent"}),
    "empty": ({"content": ""}, None, {}),
    "same secret": (SECRET, None, {}),
    "new secret": (SECRET, None, {"secret_base64": "b3RoZXI="}),
    "secret to come": (SECRET, None, {"secret_base64": None, "secret_digest": "to be generated"}),
    "same link": (LINK, None, {}),
    "link moved": (LINK, lambda path: relink(path, "elsewhere"), {}),
    "new target": (LINK, None, {"target": "elsewhere"}),
    "same directory": ({"state": "directory"}, None, {}),
    "directory removed": ({"state": "directory"}, Path.rmdir, {}),
    "directory's new owner": ({"state": "directory"}, None, {"owner": "daemon"}),
    "still absent": ({"state": "absent"}, None, {}),
    "back as a broken link": ({"state": "absent"}, lambda path: path.symlink_to("nowhere"), {}),
    "to be written": ({"state": "absent"}, None, {"state": "file", "content": ""}),
}


@pytest.mark.slow
@pytest.mark.parametrize(("given", "event", "change"), CASES.values(), ids=CASES)
def test_a_path_is_known_exactly_if_the_module_would_leave_it(tmp_path, given, event, change):
    entry = {"path": str(tmp_path / "a"), "owner": tmp_path.owner(), **given}
    assert not run_module(tmp_path, [entry]).get("failed")
    if event:
        event(tmp_path / "a")
    entry.update(change)
    assert is_known(tmp_path, entry) == (not run_module(tmp_path, [entry], check=True)["changed"])


def test_a_restart_that_is_owed_shows_and_a_check_run_lists_nothing(tmp_path):
    entry = {"path": str(tmp_path / "a"), "owner": tmp_path.owner(), "content": "ours", "notify": ["daemon"]}
    no_notes = {"path": str(tmp_path / "pending"), "state": "absent"}
    run_module(tmp_path, [entry], check=True)
    assert list(tmp_path.iterdir()) == []
    run_module(tmp_path, [entry])
    assert (is_known(tmp_path, entry), is_known(tmp_path, no_notes)) == (True, False)
    (tmp_path / "pending/daemon").unlink()
    (tmp_path / "pending").rmdir()
    assert is_known(tmp_path, no_notes)


@pytest.mark.parametrize("damage", ['{"/etc', "[1]"])
def test_a_damaged_index_tells_nothing_and_is_written_anew(tmp_path, damage):
    (tmp_path / "index").write_text(damage)
    assert file_survey.describe_all(tmp_path / "index") == []
    entry = {"path": str(tmp_path / "a"), "state": "absent"}
    run_module(tmp_path, [entry])
    assert is_known(tmp_path, entry)


def test_shared_storage_is_not_looked_at(tmp_path):
    (tmp_path / "index").write_text(json.dumps({"/etc/passwd": "absent", "/home/x": "absent"}))
    assert [text.partition("\0")[0] for text in file_survey.describe_all(tmp_path / "index")] == ["/etc/passwd"]


def test_a_read_that_hangs_does_not_hold_up_the_probe(tmp_path):
    os.mkfifo(tmp_path / "index")
    assert file_survey.describe_all(tmp_path / "index", seconds=0.1) == []
    (tmp_path / "index").write_text("{}")  # which ends the reader


def test_it_travels_with_the_probe(tmp_path):
    call = remote.call(file_survey.with_snapshot, {"sysroot": str(tmp_path), "parts": []}, "salt")
    done = subprocess.run([sys.executable, "-I", "-"], input=bundle.program(call, 60), capture_output=True, text=True)
    assert "schema" in call.result(done.stdout).snapshot, done.stderr
