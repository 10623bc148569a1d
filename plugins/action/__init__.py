"""Make `import gpuready` give the package that came with this collection.

Ansible picks the collection and Python picks the package, each by its own search path. In a checkout they can
disagree, and Ansible's Python may have no gpuready at all. Ansible runs this file before any of our action plugins.
"""

import importlib.util
import sys
from pathlib import Path


def _import_own_package() -> None:
    collection = Path(__file__).resolve().parents[2]
    in_checkout = collection / "validation/gpuready/__init__.py"
    beside_installed_collection = collection.parent.parent.parent / "gpuready/__init__.py"
    package = in_checkout if in_checkout.exists() else beside_installed_collection
    # Not through sys.path: that folder may hold another environment's Ansible too.
    spec = importlib.util.spec_from_file_location("gpuready", package)
    if spec and spec.loader and package.exists():
        sys.modules["gpuready"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["gpuready"])


if "gpuready" not in sys.modules:
    _import_own_package()
