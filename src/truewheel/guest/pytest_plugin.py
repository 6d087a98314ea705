"""Makes each run of pytest in a test command leave a JUnit report, without changing that command."""

import os
import shutil
import time

import pytest

# Taken away, so that xdist's workers and any pytest that a test starts are left alone.
_folder = os.environ.pop("TRUEWHEEL_TEST_REPORTS", "")
os.environ["PYTEST_PLUGINS"] = ",".join(p for p in os.environ.get("PYTEST_PLUGINS", "").split(",") if p != __name__)
_outermost: list[object] = []


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: "pytest.Config") -> None:
    if not _folder or _outermost or not hasattr(config.option, "xmlpath"):
        return
    _outermost.append(config)
    ours = f"{_folder}/{time.time_ns()}.xml"
    if config.option.xmlpath:
        theirs = os.path.abspath(config.option.xmlpath)

        def copy() -> None:
            if os.path.exists(theirs):
                shutil.copy(theirs, ours)

        config.add_cleanup(copy)
    else:
        config.option.xmlpath = ours
