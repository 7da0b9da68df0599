"""What the suite needs from the machine. A lack is a skip, which conftest.py fails in CI."""

import importlib.util
import os
import shutil

import pytest


def require_program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def require_module(name):
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"the Python module {name} is not installed")


def clean_environment(**variables):
    """The environment for a child process: the search path, sanitizer options and `variables`."""
    kept = {name: value for name, value in os.environ.items() if name == "PATH" or "SAN_" in name}
    return kept | {"LANG": "C.UTF-8"} | variables
