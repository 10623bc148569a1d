import errno
import json
import os
import re
import threading
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuready import __version__
from gpuready.common.errors import InputError
from gpuready.validate.report import files, html, junit, text
from tests.validate.report.samples import report, result

REPORT = report(result(), result("fail", check="c.two"))


def to(**paths):
    return {**dict.fromkeys(files.FORMATS), **{name: str(path) for name, path in paths.items()}}


def save(**paths):
    files.refuse_unwritable(to(**paths))
    files.write(REPORT, to(**paths))


def test_every_format_says_when_and_by_what(tmp_path):
    save(**{name: tmp_path / name for name in files.FORMATS})
    saved = json.loads((tmp_path / "json").read_text())
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", saved["generated_at"])
    assert saved["gpuready_version"] == __version__
    assert {path.name for path in tmp_path.iterdir()} == files.FORMATS.keys()
    for path in tmp_path.iterdir():
        assert saved["generated_at"] in path.read_text("utf-8")


def test_the_json_has_the_whole_report_and_a_line_for_each_result(tmp_path):
    save(json=tmp_path / "json")
    written = (tmp_path / "json").read_text()
    assert json.loads(written) == REPORT.to_json()
    lines = [line.rstrip(",") for line in written.splitlines() if '"status"' in line]
    assert list(map(json.loads, lines)) == REPORT.to_json()["results"]


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ({"json": "-", "html": "-"}, "--json and --html cannot both go to standard output"),
        ({"junit": "-", "html": "/dev/stdout"}, "cannot both go to standard output"),
        ({"json": "r", "junit": "./r"}, "cannot both go to"),
        ({"html": "."}, "cannot be written"),
        ({"html": ""}, "cannot be written"),
        ({"html": "nosuch/"}, "cannot be written"),
        ({"junit": "nosuch/r.xml"}, "cannot be written"),
    ],
)
def test_a_bad_place_is_refused_before_the_run(paths, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        files.refuse_unwritable(to(**paths))


@pytest.mark.parametrize("path", ["-", "/dev/stdout", "/dev/fd/1"])
def test_standard_output_by_any_name(path, capsys):
    save(json=path)
    assert files.takes_stdout(to(json=path))
    assert json.loads(capsys.readouterr().out)["verdict"] == "not-ready"


def test_a_named_pipe_stays_one(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    read = []
    (reader := threading.Thread(target=lambda: read.append(pipe.read_text()), daemon=True)).start()
    save(json=pipe)
    assert pipe.is_fifo()
    reader.join()
    assert json.loads(read[0])["schema"] == 1


def test_a_file_that_the_shell_opened_is_added_to(tmp_path):
    with open(tmp_path / "log", "a") as log:
        print("earlier", file=log, flush=True)
        save(json=f"/dev/fd/{log.fileno()}")
    assert (tmp_path / "log").read_text().startswith("earlier\n{")


def test_a_reader_keeps_the_old_report_and_the_link_and_mode_stay(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    with open(real) as reader:
        save(json=tmp_path / "link")
        assert reader.read() == "old"
    assert (real.read_text()[0], real.stat().st_mode & 0o777) == ("{", 0o640)


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_full_disk_costs_neither_the_old_report_nor_the_verdict(tmp_path, monkeypatch, capsys):
    (tmp_path / "r").write_text("old")
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    with pytest.raises(InputError, match=r"No space left on device\. NOT READY: n1"):
        save(json=tmp_path / "r", junit="-")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    assert "<testsuites" in capsys.readouterr().out


def test_a_file_that_is_a_mount_point_is_written_in_place(tmp_path, monkeypatch):
    (tmp_path / "r").write_text("old")
    monkeypatch.setattr("pathlib.Path.replace", failing(errno.EBUSY))
    save(json=tmp_path / "r")
    assert [path.read_text()[0] for path in tmp_path.iterdir()] == ["{"]


def cases(of):
    root = ElementTree.fromstring(junit.render(of).encode())
    marks = {case.get("name"): [e for e in case if e.tag != "system-out"] for case in root.iter("testcase")}
    return root, {name: (own[0].tag, own[0].get("message")) if own else None for name, own in marks.items()}


def test_junit_has_a_case_for_each_check():
    root, found = cases(
        report(
            result(check="good"),
            result("warn", check="warned"),
            result(check="bad", subject="gpu0"),
            result("fail", check="bad", subject="gpu1", evidence=["Xid 79"]),
            result("unknown", host=None, check="unread"),
            result("fail", check="waived", waiver="ticket 7"),
            result("skip", check="unchecked", message="needs root", not_checked=True),
            result("skip", check="idle", message="no GPUs"),
            left_out=[("filtered", "n1"), ("bad", "n1")],
        )
    )
    assert found.pop("verdict")[0] == "failure"
    assert found == {
        "good": None,
        "warned": None,
        "bad": ("failure", "gpu1: m"),
        "unread": ("failure", "m"),
        "waived": ("skipped", "waived (ticket 7): m"),
        "unchecked": ("skipped", "not checked: needs root"),
        "idle": ("skipped", "no GPUs"),
        "filtered": ("skipped", "left out by a filter"),
    }
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["9", "3", "0", "4"]
    assert "| Xid 79\nfix: Mend it." in root.find(".//testcase[@name='bad']/failure").text


@pytest.mark.parametrize(
    ("of", "mark"),
    [
        (report(result()), None),
        (report(result(), left_out=[("c.two", "n1")]), "skipped"),
        (report(result("skip")), "failure"),
        (report(result(), result("skip", check="c.two", not_checked=True), strict=True), "failure"),
    ],
)
def test_junit_is_green_only_when_the_run_is_ready(of, mark):
    assert (cases(of)[1]["verdict"] or [None])[0] == mark


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.text(st.characters(exclude_categories=())))
def test_any_text_gives_valid_files(more):
    words = f"]]><a>&\"'\x00\x1b\r\x85\ud800\uffff\u202e{more}"
    hostile = report(
        result("fail", words, words, words, words, [words], [words], fix=words),
        result("fail", "a" + "9" * 200, waiver=words),
        simulated=True,
    )
    assert "]]><a>&\"'\\x00\\x1b\\r\\x85\\ud800\\uffff\\u202e" in cases(hostile)[1]["verdict"][1]
    for written in (html.render(hostile), "".join(line for _, line in text.summary(hostile))):
        assert not re.search("[\x00\x1b\r\x85\u202e]", written.encode().decode())
