import os
import random

import numpy as np
import pytest

from tapegrad.tests.modes import ENGINES, MODES, Mode


def pytest_collection_modifyitems(config, items):
    """Where all would take too long, as under an emulator, TAPEGRAD_TEST_SAMPLE asks for that many: always the same."""
    if size := int(os.environ.get("TAPEGRAD_TEST_SAMPLE", 0)):
        chosen = set(random.Random(0).sample(range(len(items)), min(size, len(items))))
        config.hook.pytest_deselected(items=[item for number, item in enumerate(items) if number not in chosen])
        items[:] = [item for number, item in enumerate(items) if number in chosen]


@pytest.fixture(params=MODES)
def mode(request):
    return Mode(request.param)


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return np.dtype(request.param)
