import numpy as np
import pytest

from tapegrad.tests.modes import ENGINES, MODES, Mode


@pytest.fixture(params=MODES)
def mode(request):
    return Mode(request.param)


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return np.dtype(request.param)
