"""Carry our node-side code to a machine on standard input, or leave it there."""

from __future__ import annotations

import base64
import functools
import io
import json
import threading
import zipfile
import zlib
from pathlib import Path
from typing import Any

from gpuready.common.remote import RemoteCall

# Everything matched here must run on Python 3.9 with the standard library alone.
_PROBE_CODE = (
    "__init__.py",
    "common/__init__.py",
    "common/enums.py",
    "common/errors.py",
    "common/remote.py",
    "common/serde.py",
    "common/slurm_text.py",
    "common/snapshot/*.py",
    "probe/**/*.py",
)
NODE_CODE = (*_PROBE_CODE, "common/files.py", "node/**/*.py")
# The same goes for these, which only the zipapp has.
KEPT_CODE = (
    "common/bundle.py",
    "common/causes/*.py",
    "common/gpu_models.py",
    "common/pci_address.py",
    "common/records.py",
    "checks/**/*.py",
    "services/**/*.py",
)
_LAUNCHER = Path("gpuready/services/launcher.py")
_PACKING = threading.Lock()

_LOADER = """\
import base64, gc, importlib.util, json, signal, sys, zlib
if sys.version_info < (3, 9):
    sys.exit("gpuready needs Python 3.9 or later on this machine, and found " + sys.version.split()[0])
sources = json.loads(zlib.decompress(base64.b64decode({sources!r})))
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name in sources:
            return importlib.util.spec_from_loader(name, self, is_package=sources[name][0])
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        exec(compile(sources[module.__name__][1], module.__name__, "exec"), module.__dict__)
sys.meta_path.insert(0, Finder())
signal.alarm({seconds})  # do not linger on the node after the caller has given up
gc.set_threshold(50_000)  # importing makes many objects and no garbage
from gpuready.common import remote
print("\\n" + remote.reply({request!r}))
gc.freeze()  # or Python would search them all on its way out
"""


def _files(patterns: tuple[str, ...]) -> dict[Path, str]:
    root = Path(__file__).parents[1]
    paths = (path for pattern in patterns for path in sorted(root.glob(pattern)))
    return {path.relative_to(root.parent): path.read_text("utf-8") for path in paths}


@functools.cache
def _sources(patterns: tuple[str, ...]) -> str:
    sources = {}
    for path, text in _files(patterns).items():
        parts = path.with_suffix("").parts
        package = parts[-1] == "__init__"
        sources[".".join(parts[:-1] if package else parts)] = (package, text)
    return base64.b64encode(zlib.compress(json.dumps(sources).encode())).decode()


@functools.cache
def zipapp() -> bytes:
    """Return both kinds of code as a program to keep on a node. Equal sources give equal bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # not compressed, as zlib's builds differ in their output
        for path, text in _files(NODE_CODE + KEPT_CODE).items():
            archive.writestr(zipfile.ZipInfo("__main__.py" if path == _LAUNCHER else path.as_posix()), text)
    return buffer.getvalue()


def program(call: RemoteCall[Any], seconds: float) -> str:
    """Return a Python program that makes the call and prints its reply."""
    with _PACKING:  # or every thread that starts before the first has ended would pack them again
        sources = _sources(_PROBE_CODE if call.name.startswith("gpuready.probe.") else NODE_CODE)
    return _LOADER.format(sources=sources, request=call.request(), seconds=int(seconds) + 5)


def preload() -> None:
    """Pack the sources now, for the processes that will be forked from this one."""
    _sources(_PROBE_CODE)
    _sources(NODE_CODE)
    zipapp()
