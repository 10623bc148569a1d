"""A conda channel of tiny stand-ins for Python, PyTorch and Open MPI.

Emulated NFS makes about ten files a second, and the real packages have tens of thousands. With these, the real role and
the real micromamba still do on NFS everything that root squashing can refuse.
"""

from __future__ import annotations

import hashlib
import io
import json
import tarfile

from gpuready.inventory import variables

FOLDER = "/var/lib/stand-in-channel"
_PYTHON = '#!/bin/sh\nPYTHONPATH=$(dirname "$(realpath "$0")")/../lib/site exec /usr/bin/python3 "$@"\n'


def add_files(tar: tarfile.TarFile, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        member = tarfile.TarInfo(name.lstrip("/"))
        member.size, member.mode = len(content), 0o755 if content.startswith(b"#!") else 0o644
        tar.addfile(member, io.BytesIO(content))


def files() -> dict[str, bytes]:
    python, pytorch = (variables.spec()[f"environments_{name}_version"]["default"] for name in ("python", "pytorch"))
    packages = {
        ("python", python): {"bin/python": _PYTHON},
        ("pip", "1"): {"lib/site/pip.py": ""},
        ("numpy", "1"): {"lib/site/numpy.py": ""},
        **{(name, "1"): {f"lib/site/{name}.txt": ""} for name in ("torchvision", "jupyterlab", "py-spy", "mpi4py")},
        ("openmpi", "5.0"): {"lib/site/openmpi.txt": ""},
        ("pytorch-cpu", pytorch): {"lib/site/torch/__init__.py": "", "lib/site/torch/distributed/run.py": ""},
    }
    result, listing = {}, {}
    for (name, version), contents in packages.items():
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "linux-64", "depends": []}
        texts = {**contents, "info/index.json": json.dumps(index), "info/files": "\n".join(contents) + "\n"}
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:bz2") as tar:
            add_files(tar, {path: text.encode() for path, text in texts.items()})
        archive, data = f"{name}-{version}-0.tar.bz2", buffer.getvalue()
        result[f"{FOLDER}/linux-64/{archive}"] = data
        listing[archive] = {**index, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    for subdir, listed in (("linux-64", listing), ("noarch", {})):
        result[f"{FOLDER}/{subdir}/repodata.json"] = json.dumps({"packages": listed}).encode()
    return result
