"""The repository's tasks. Arguments after `--` go to the program that a session runs."""

from importlib.util import find_spec
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_existing_virtualenvs = True
nox.options.sessions = ["lint", "typecheck", "tests"]

_PYPROJECT = nox.project.load_toml("pyproject.toml")
_RUNTIME = "src/runtime"

# ci/bootstrap.py installs truewheel beside nox. Under any other nox, all the sessions below still work.
if find_spec("truewheel"):
    import truewheel.nox

    truewheel.nox.sessions("presubmit")


def _install(session: nox.Session, *groups: str) -> None:
    # Unlike pip, uv leaves no bytecode unless asked, and every start would pay for that.
    session.install("-e", ".", *nox.project.dependency_groups(_PYPROJECT, *groups), env={"UV_COMPILE_BYTECODE": "1"})
    session.env["PYTHONDONTWRITEBYTECODE"] = None


@nox.session
def example(session: nox.Session) -> None:
    """Build and test the wheel of the tutorial's project."""
    _install(session)
    session.run("truewheel", "build", "examples/primes", *session.posargs)


@nox.session
def wheels(session: nox.Session) -> None:
    """Build and test tapegrad's wheels."""
    _install(session)
    for stack in ("release", "release,avx", "release,avx2", "release,cross-compile", "musllinux", "windows"):
        reports = f"wheelhouse/.reports/{stack.replace(',', '+')}"
        session.run("truewheel", "build", _RUNTIME, "--config", stack, "--reports", reports, *session.posargs)


@nox.session
def sanitizers(session: nox.Session) -> None:
    """Run tapegrad's gradient matrix under the sanitizers of both compilers."""
    _install(session)
    for stack in ("asan", "clang,asan"):
        session.run("truewheel", "build", _RUNTIME, "--config", stack, *session.posargs)


@nox.session
def coverage(session: nox.Session) -> None:
    """Report the lines of tapegrad that its gradient matrix reaches."""
    _install(session)
    session.run("truewheel", "test", _RUNTIME, "--config", "coverage", *session.posargs)


@nox.session(name="array-api")
def array_api(session: nox.Session) -> None:
    """Run the array API standard's own test suite on tapegrad."""
    _install(session)
    out = Path(session.create_tmp())
    session.run("truewheel", "build", _RUNTIME, "--config", "release", "--no-test", "--out", out)
    session.install("--force-reinstall", str(max(out.glob("*.whl"))))
    session.install("pytest", "pytest-json-report", "hypothesis>=6.151", "ndindex>=1.8")
    session.run("python", "tests/runtime/array_api_suite.py", "--checkout", out / "suite", *session.posargs)


@nox.session
def release(session: nox.Session) -> None:
    """Release every wheel of tapegrad, by release/policy.toml."""
    _install(session)
    session.run("truewheel", "release", _RUNTIME, "--out", "dist", *session.posargs)


def _pytest(session: nox.Session, *arguments: str) -> None:
    _install(session, "test")
    session.run("pytest", "-n", "auto", "--dist", "loadgroup", *arguments, *session.posargs)


@nox.session
def unit(session: nox.Session) -> None:
    """Test the decisions, with a fake sandbox and fake fetchers."""
    _pytest(session, "-o", "testpaths=tests/unit")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the unit tests, and a real build for each capability."""
    _pytest(session)


@nox.session(name="slow-tests")
def slow_tests(session: nox.Session) -> None:
    """Run the other real builds: more faults, backends and Pythons, the cluster, and tapegrad's other wheels."""
    _pytest(session, "-m", "slow")


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting and the direction of imports."""
    _install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")
    sources = session.run("git", "ls-files", "*.c", "*.cpp", "*.h", external=True, silent=True)
    session.run("clang-format", "--dry-run", "--Werror", *str(sources).splitlines(), log=False)


@nox.session
def typecheck(session: nox.Session) -> None:
    """Check the types of the source."""
    _install(session, "typecheck")
    session.run("mypy")
    with session.chdir(_RUNTIME):
        session.run("mypy")


@nox.session
def corpus(session: nox.Session) -> None:
    """Build and test published projects."""
    _install(session)
    session.run("python", "benchmarks/corpus.py", *session.posargs)


@nox.session
def benchmark(session: nox.Session) -> None:
    """Time builds beside cibuildwheel, and the waits of editing and testing. It deletes truewheel's images."""
    _install(session)
    session.run("python", "benchmarks/against_cibuildwheel.py", *session.posargs)
    if not session.posargs:
        session.run("python", "benchmarks/loop.py")


@nox.session(name="benchmark-overheads")
def benchmark_overheads(session: nox.Session) -> None:
    """Time a build beside pip, and measure truewheel's own costs."""
    _install(session)
    session.run("python", "benchmarks/overheads.py", *session.posargs)


@nox.session(name="benchmark-rust")
def benchmark_rust(session: nox.Session) -> None:
    """Time builds of rpds-py beside plain maturin."""
    _install(session)
    session.run("python", "benchmarks/against_maturin.py", *session.posargs)


@nox.session(name="benchmark-systems")
def benchmark_systems(session: nox.Session) -> None:
    """Time builds of kiwisolver for musllinux and Windows beside one for manylinux."""
    _install(session)
    session.run("python", "benchmarks/systems.py", *session.posargs)


@nox.session(name="benchmark-runtime", venv_backend="micromamba|mamba|conda", python="3.12")
def benchmark_runtime(session: nox.Session) -> None:
    """Time tapegrad beside PyTorch and JAX."""
    session.conda_install("pytorch-cpu", "jax", "numpy", "pip", channel="conda-forge")
    session.install("-e", ".")
    out = Path(session.create_tmp())
    for stack in ("release", "release,avx2", "release,avx2,benchmarks/runtime/without-profiler.toml"):
        session.run("truewheel", "build", _RUNTIME, "--config", stack, "--no-test", "--out", out)
    wheels = [max(folder.glob("*.whl")) for folder in (out / "avx2", out, out / "avx2.bare")]
    session.run("python", "benchmarks/runtime/loops.py", wheels[0])
    session.run("python", "benchmarks/runtime/run.py", *wheels, *session.posargs)


@nox.session(name="benchmark-kernels", venv_backend="micromamba|mamba|conda", python="3.12")
def benchmark_kernels(session: nox.Session) -> None:
    """Time each of tapegrad's kernels beside PyTorch's and JAX's."""
    session.conda_install("pytorch-cpu", "jax", "numpy", "pip", channel="conda-forge")
    session.install("-e", ".")
    out = Path(session.create_tmp())
    session.run("truewheel", "build", _RUNTIME, "--config", "release,avx2", "--no-test", "--out", out)
    session.install("--force-reinstall", "--no-deps", str(max(out.glob("avx2/*.whl"))))
    session.run("python", "benchmarks/runtime/kernels.py", *session.posargs)


@nox.session(name="benchmark-devices")
def benchmark_devices(session: nox.Session) -> None:
    """Time tapegrad on two devices beside one."""
    _install(session)
    session.install("numpy")
    out = Path(session.create_tmp())
    session.run("truewheel", "build", _RUNTIME, "--config", "release,avx2", "--no-test", "--out", out)
    session.run("python", "benchmarks/runtime/parallel.py", max(out.glob("avx2/*.whl")))
