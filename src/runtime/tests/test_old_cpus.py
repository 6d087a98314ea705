"""Each wheel on emulated CPUs: it either works or raises ImportError, and never meets an illegal instruction."""

import os
import platform
import shutil

import pytest

# In order of age, with the labels of the wheels that each can run.
CPUS = {"Opteron_G1": set(), "Nehalem": set(), "SandyBridge": {"avx"}, "Haswell": {"avx", "avx2"}}
# Without XSAVE, no operating system could keep the wide registers.
CPUS["Haswell,-xsave"] = set()

# Recent versions of NumPy do not run on the oldest of them, so this makes its arrays without it.
PROGRAM = """
import tapegrad as tg
x = tg.broadcast_to(0.25, (40, 40))
print(round(tg.function(lambda x: tg.mean(tg.log(tg.exp(x @ x))), engine="fused")(x).item(), 6))
"""


@pytest.fixture
def qemu():
    path = shutil.which("qemu-x86_64") if platform.machine() == "x86_64" else None
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs an x86-64 machine with qemu-x86_64 (Debian: qemu-user)")
    return path


@pytest.mark.parametrize("cpu", CPUS)
def test_wheel_runs_or_says_what_the_cpu_lacks(wheel, cpu, python, qemu):
    labels = wheel.name.split("-")[1].partition("+")[2].split(".")
    done = python("-c", PROGRAM, under=[qemu, "-cpu", cpu])
    if {"avx", "avx2"}.intersection(labels) <= CPUS[cpu]:
        assert (done.returncode, done.stdout) == (0, "2.5\n"), done.stderr
    else:
        assert done.returncode == 1
        assert "ImportError: this build of tapegrad (avx" in done.stderr
        assert "install the portable wheel" in done.stderr
