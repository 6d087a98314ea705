"""The records of every family: each module `records*.py` in this folder has a list of them."""

import importlib
import pathlib

_MODULES = sorted(path.stem for path in pathlib.Path(__file__).parent.glob("records*.py"))
RECORDS = [record for name in _MODULES for record in importlib.import_module(f"tapegrad.tests.{name}").RECORDS]
