"""The ways to run a function, and other helpers that the tests share."""

import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import numpy as np
import pytest

import tapegrad as tg

COMPLEX_DTYPES = ("complex64", "complex128")
DTYPES = ("bool", "int32", "int64", "float32", "float64", *COMPLEX_DTYPES)
ENGINES = ("graph", "fused")
MODES = ("eager", *ENGINES)


@dataclass(frozen=True)
class Mode:
    name: str

    @property
    def engine(self):
        return None if self.name == "eager" else self.name

    def __call__(self, f):
        return f if self.engine is None else tg.function(f, engine=self.engine)

    def gradients(self, f, *args):
        """The gradients of the summed result: from a tape around the traced function, and from one inside it."""
        args = [tg.tensor(arg) for arg in args]
        return [taped(self(f))(*args), self(taped(f))(*args)]


def taped(f):
    def gradients(*args):
        with tg.Tape() as tape:
            tape.watch(args)
            result = f(*args)
        return tape.gradient(result, args)

    return gradients


def assert_close(got, expected, tolerance=1e-6):
    """Equal shapes, and values that agree both relatively and absolutely. None matches only None."""
    if expected is None:
        assert got is None
    else:
        assert got.shape == np.shape(expected)
        np.testing.assert_allclose(got.numpy(), expected, rtol=tolerance, atol=tolerance)


def assert_same(got, expected):
    np.testing.assert_array_equal(got.numpy(), expected, strict=True)


needs_posix = pytest.mark.skipif(os.name != "posix", reason="it needs the signals, limits or modes of POSIX")


def run_python(source):
    """The output of a new interpreter, which must exit cleanly and print no error."""
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(source)], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    # A failure in a thread or a finaliser leaves the status at zero.
    assert not re.search("Error|Exception", done.stderr), done.stderr
    return done.stdout.strip()
