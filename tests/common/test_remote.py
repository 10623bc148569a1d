import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpuready.common import bundle, remote
from gpuready.common.errors import HostError
from gpuready.node.slurm import job_agent


def run(call, python=sys.executable):
    return subprocess.check_output([python, "-I", "-"], input=bundle.program(call, 60), text=True)


def test_a_result_comes_back_through_a_login_banner(tmp_path):
    (tmp_path / "log").write_bytes(b"{{ caf\xc3\xa9 }} '\\\"")
    call = remote.call(job_agent.logs, {str(tmp_path / "log"): True})
    assert call.result(f"Welcome\n{run(call)}Goodbye\n") == {str(tmp_path / "log"): "{{ café }} '\\\""}


def test_a_hosts_error_is_raised_here_with_its_words(tmp_path):
    call = remote.call(job_agent.logs, {str(tmp_path): True})
    with pytest.raises(HostError, match="Is a directory"):
        call.result(run(call))


@pytest.mark.parametrize("output", ["", "Killed", f'{remote.REPLY_MARK}{{"result": {{"a', f"{remote.REPLY_MARK}7"])
def test_output_without_a_whole_reply_is_no_reply(output):
    with pytest.raises(remote.NoReply):
        remote.call(job_agent.partitions).result(output)


def test_the_sources_are_packed_once_for_all_hosts():
    bundle._sources.cache_clear()
    with ThreadPoolExecutor(16) as pool:
        programs = set(pool.map(lambda _: bundle.program(remote.call(job_agent.partitions), 60), range(16)))
    assert (len(programs), bundle._sources.cache_info().misses) == (1, 1)


def test_only_entry_points_can_be_called():
    with pytest.raises(TypeError, match="not marked"):
        remote.call(bundle.zipapp)


@pytest.mark.slow
def test_the_oldest_python_can_read_the_types_of_every_entry_point(python39, tmp_path):
    (tmp_path / "code.pyz").write_bytes(bundle.zipapp())
    program = """
import dataclasses, importlib, pkgutil, sys, typing
sys.path.insert(0, sys.argv[1])
import gpuready.node, gpuready.probe
from gpuready.common import remote
for module in pkgutil.walk_packages(gpuready.node.__path__, "gpuready.node."):
    importlib.import_module(module.name)
def read(hint):
    if dataclasses.is_dataclass(hint) or hint in remote.ENTRY_POINTS:
        inner = typing.get_type_hints(hint).values()
    else:
        inner = typing.get_args(hint)
    for each in inner:
        read(each)
for function in remote.ENTRY_POINTS:
    read(function)
print(len(remote.ENTRY_POINTS))
"""
    assert int(subprocess.check_output([python39, "-I", "-c", program, tmp_path / "code.pyz"])) > 10
