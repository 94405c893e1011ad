"""What some tests need beyond Python. `.ci/run` installs it all, and lets none of them skip."""

import os
import shutil

import pytest


def skip_for_lack_of(what):
    assert not os.environ.get("REQUIRE_TOOLS"), f"needs {what}"
    pytest.skip(f"needs {what}")


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or skip_for_lack_of(f"{names[0]} on the PATH")
