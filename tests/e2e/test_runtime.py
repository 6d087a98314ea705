"""tapegrad as truewheel builds it: its gradient matrix, its manual, and old processors."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import machine
from support.command import TOP, truewheel

_RUNTIME = TOP / "src/runtime"
# In order of age, with whether each can run the avx2 wheel. Without XSAVE, no system could keep the wide registers.
_CPUS = {"Opteron_G1": False, "Nehalem": False, "SandyBridge": False, "Haswell": True, "Haswell,-xsave": False}
# Recent versions of NumPy do not run on the oldest of them, so this makes its arrays without it.
_PROGRAM = """
import tapegrad as tg
x = tg.broadcast_to(0.25, (40, 40))
print(round(tg.function(lambda x: tg.mean(tg.log(tg.exp(x @ x))), engine="fused")(x).item(), 6))
"""


def _build(out, *flags):
    built = truewheel("build", _RUNTIME, "--out", out, "--sandbox", machine.quickest_sandbox(), *flags, out=out)
    zipfile.ZipFile(built.wheel).extractall(out / "installed")
    return built


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    return _build(tmp_path_factory.mktemp("portable"))


@pytest.fixture(scope="module")
def avx2(tmp_path_factory):
    return _build(tmp_path_factory.mktemp("avx2"), "--config", "avx2", "--no-test")


def _python(built, *args, under=()):
    env = os.environ | {"PYTHONPATH": str(built.out / "installed")}
    return subprocess.run([*under, sys.executable, *args], env=env, cwd=built.out, capture_output=True, text=True)


def test_the_whole_matrix_passes_with_warnings_as_errors(portable):
    tests = portable.job["checks"][0]["tests"]
    assert set(tests) == {"glibc", "passed"}
    assert tests["passed"] > 5000
    assert portable.job["settings"]["config-settings"]["cmake.define.TAPEGRAD_WARNINGS_AS_ERRORS"] == "ON"


def test_a_sample_of_the_matrix_passes_on_aarch64_with_neon(tmp_path):
    (config := tmp_path / "sample.toml").write_text(
        """
        test-environment = { TAPEGRAD_TEST_SAMPLE = 200 }
        after-test = '''python -c 'import tapegrad; assert tapegrad.build_info()["instruction_set"] == "neon"' '''
        """
    )
    built = _build(tmp_path / "out", "--config", f"cross-compile,{config}")
    assert built.job["checks"][0]["tests"]["passed"] == 200


def test_the_classifier_reaches_its_stated_accuracy(portable):
    example = _RUNTIME / "examples/spirals.py"
    stated = int(re.search(r"(\d+)% accuracy", example.read_text())[1]) / 100
    done = _python(portable, example)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.removeprefix("accuracy: ")) >= stated


@pytest.mark.parametrize("page", ["src/runtime/README.md", "docs/runtime.md"])
def test_the_code_on_a_page_runs(page, portable):
    blocks = re.findall(r"```python\n(.*?)```", (TOP / page).read_text(), re.DOTALL)
    assert blocks
    done = _python(portable, "-c", "\n".join(blocks))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("cpu", _CPUS)
def test_a_wheel_runs_or_says_what_the_cpu_lacks(portable, avx2, cpu):
    if not (qemu := shutil.which("qemu-x86_64")):
        machine.lacks("qemu-x86_64 is not installed (Debian: qemu-user)")
    for built, runs in ((portable, True), (avx2, _CPUS[cpu])):
        done = _python(built, "-c", _PROGRAM, under=[qemu, "-cpu", cpu])
        if runs:
            assert (done.returncode, done.stdout) == (0, "2.5\n"), done.stderr
        else:
            assert done.returncode == 1
            assert "ImportError: this build of tapegrad (avx2" in done.stderr
            assert "install the portable wheel" in done.stderr
