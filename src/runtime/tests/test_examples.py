"""The example, and the code in the README and the manual."""

import re
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]


def test_classifier_reaches_its_stated_accuracy(python):
    example = PROJECT / "examples/spirals.py"
    stated = int(re.search(r"(\d+)% accuracy", example.read_text())[1]) / 100
    done = python(example)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.removeprefix("accuracy: ")) >= stated


@pytest.mark.parametrize("page", ["README.md", "../../docs/runtime.md"])
def test_code_on_the_page_runs(page, python):
    blocks = re.findall(r"```python\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)
    assert blocks
    done = python("-c", "\n".join(blocks))
    assert (done.returncode, done.stderr) == (0, "")
