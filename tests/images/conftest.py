import shutil
import tempfile
from pathlib import Path

import pytest

from tests.conftest import missing
from tests.images.apt_root import AptRoot
from tests.images.archives import Server, Signer


@pytest.fixture(scope="session")
def new_signer():
    if not (shutil.which("apt-get") and shutil.which("gpg-agent")):
        missing("needs apt and gpg-agent")
    signers = []

    def make(**options):
        signers.append(Signer(Path(folder, str(len(signers))), **options))
        return signers[-1]

    with tempfile.TemporaryDirectory() as folder:  # a short path, for the agent's socket
        yield make
        for signer in signers:
            signer.stop()


@pytest.fixture(scope="session")
def signer(new_signer):
    return new_signer()


@pytest.fixture
def server(tmp_path, signer, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    served = Server(tmp_path / "www", signer)
    yield served
    served.stop()


@pytest.fixture
def root(tmp_path):
    return AptRoot(tmp_path / "root")
