import json
import sys
from pathlib import Path

import pytest

from tests.conftest import missing
from tests.upgrade.release import NotInHistory, Release


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    try:
        return Release(tmp_path_factory.mktemp("release"))
    except NotInHistory as error:
        missing(str(error))


@pytest.fixture(scope="session")
def left(release, tmp_path_factory):
    """The directory in which the release has left its state, plans, snapshots and reports."""
    folder = tmp_path_factory.mktemp("left")
    release.run(sys.executable, Path(__file__).with_name("in_release.py"), folder)
    return folder


@pytest.fixture(scope="session")
def interface(left):
    return json.loads((left / "interface.json").read_text())
