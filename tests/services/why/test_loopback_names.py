"""torchrun asks the resolver for its host's name, and gets the first name that /etc/hosts has for that address."""

import re

import pytest

from tests.services.why.logs import ECHOES, GPU_OOM, nccl_start, prefixed, torchrun, traceback
from tests.services.why.test_logs import FAILURES

SUMMARY_HOST = re.compile(r"(?<=  host      : )\w+")
WITH_A_SUMMARY = {name: log for name, (log, *_) in FAILURES.items() if SUMMARY_HOST.search(log)}
TOLD_BY_ITS_HOST = WITH_A_SUMMARY.pop("no rank before the traceback")
RANK_3_FAILS = traceback(GPU_OOM, 3) + torchrun(3, 1)


def on_loopback(log, name="localhost"):
    return SUMMARY_HOST.sub(name, log)


@pytest.mark.parametrize(
    "name", ["localhost", "localhost.localdomain", "localhost4", "ip6-localhost", "127.0.1.1", "1.0.0.127.in-addr.arpa"]
)
def test_a_name_that_every_host_has_is_no_host(why_logs, name):
    assert why_logs(on_loopback(RANK_3_FAILS, name))["found"] == ("gpu_oom", None, 3)


@pytest.mark.parametrize("name", ["localhost-gpu1", "gpu1.localdomain", "10.127.0.1"])
def test_a_name_that_only_looks_like_one_stays(why_logs, name):
    assert why_logs(on_loopback(RANK_3_FAILS, name))["host"] == name


@pytest.mark.parametrize(
    "log",
    [
        nccl_start() + RANK_3_FAILS + ECHOES,
        prefixed("b: ", RANK_3_FAILS),
        prefixed("1: ", RANK_3_FAILS) + "srun: error: b: task 1: Exited with exit code 1\n",
    ],
    ids=["NCCL", "pdsh", "srun"],
)
def test_the_name_that_another_program_gives_is_kept(why_logs, log):
    assert why_logs(on_loopback(log))["found"] == ("gpu_oom", "b", 3)


@pytest.mark.parametrize(
    "log",
    [
        "rank 3 connects to host=localhost\n" + traceback(GPU_OOM, 3),
        traceback(GPU_OOM) + "mpirun noticed that process rank 3 with PID 9 on node localhost exited on signal 6\n",
    ],
)
def test_other_programs_loopback_names_are_no_host(why_logs, log):
    assert why_logs(log)["found"] == ("gpu_oom", None, 3)


def test_a_local_rank_is_a_rank_only_on_one_node(why_logs):
    failure = prefixed("[default1]:", traceback(GPU_OOM))
    assert why_logs(on_loopback(failure + torchrun(0, 1)))["rank"] == 1
    assert why_logs(on_loopback(failure + torchrun(3, 1) + torchrun(0, 1, second=2)))["rank"] != 1


@pytest.mark.parametrize("name", WITH_A_SUMMARY)
def test_the_cause_and_the_rank_do_not_depend_on_the_name(why_logs, name):
    named, unnamed = why_logs(WITH_A_SUMMARY[name]), why_logs(on_loopback(WITH_A_SUMMARY[name]))
    assert (unnamed["cause"], unnamed["rank"]) == (named["cause"], named["rank"])
    assert unnamed["host"] in (None, named["host"])


def test_a_rank_that_only_its_host_would_tell_is_not_guessed(why_logs):
    assert why_logs(on_loopback(TOLD_BY_ITS_HOST))["found"] == ("gpu_oom", None, None)
