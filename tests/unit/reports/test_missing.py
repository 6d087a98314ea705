"""The line that a failure tells the user to add."""

import re
import tomllib
from pathlib import Path

import pytest

from truewheel.errors import JobError
from truewheel.guest.protocol import Compile
from truewheel.reports.diagnosis import diagnose
from truewheel.source.snapshot import Snapshot

_OPENSSL_SYS = (
    "error: failed to run custom build command for `openssl-sys v0.9.109`\n"
    + "  cargo:rerun-if-env-changed=OPENSSL_DIR\n" * 40
    + "  Could not find directory of OpenSSL installation, and this `-sys` crate cannot\n"
)
_NO_HEADER = "a.c:2:10: fatal error: {}: No such file or directory"


@pytest.fixture
def hint(plan):
    def hint(output, step="build", settings="", compiles=(), error=None):
        job, snapshot = plan(f"[tool.truewheel]\n{settings}"), Snapshot(Path("demo"), {}, {})
        return diagnose(error or JobError("it failed"), step, f"{output}\n", compiles, job, snapshot).hint

    return hint


def _lines(hint):
    """As the user would paste them."""
    return tomllib.loads("\n".join(re.findall(r"[\w-]+ = \[.*?\]", hint)))


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (_NO_HEADER.format("ffi.h"), "libffi"),
        ("a.c:2:10: fatal error: 'openssl/ssl.h' file not found", "openssl"),
        ("ld: cannot find -lyaml: No such file or directory\nld: cannot find -lz", "yaml zlib"),
        ("ld.lld: error: unable to find library -lgmp", "gmp"),
        ("Package libxml-2.0 was not found in the pkg-config search path.", "libxml2-devel zlib"),
        ("Package 'expat', required by 'fontconfig', not found", "expat"),
        ("CMake Error at F.cmake:2 (message):\n  Could NOT find ZLIB (missing: ZLIB_LIBRARY)", "zlib"),
        ('CMake Error at a:1:\n  Could not find a package configuration file provided by\n  "Arrow" with', "libarrow"),
        ("CMake Error at a:1:\n  The following required packages were not found:\n\n   - libpcre2-8\n", "pcre2"),
        ('../meson.build:9:0: ERROR: Dependency "OpenBLAS" not found, tried pkgconfig and cmake', "openblas"),
        ("../meson.build:9:0: ERROR: C shared or static library 'bz2' not found", "bzip2"),
        ("Error: pg_config executable not found.", "libpq"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'geos-config'", "geos"),
        ("/bin/sh: line 1: krb5-config: command not found", "krb5"),
        ("The headers or library files could not be found for jpeg,", "libjpeg-turbo"),
        (
            "Error: Please make sure the libxml2 and libxslt development packages are installed.",
            "libxml2-devel zlib libxslt",
        ),
        ("RuntimeError: install libsnappy-dev or snappy-devel first", "snappy"),
        (_OPENSSL_SYS, "openssl"),
    ],
)
def test_a_missing_library_is_named_as_conda_forge_names_it(hint, output, expected):
    assert _lines(hint(output)) == {"system-packages": expected.split()}


@pytest.mark.parametrize(
    ("step", "output", "expected"),
    [
        ("build", _NO_HEADER.format("Eigen/Core"), {"header-packages": ["eigen"]}),
        ("build", "error: command 'swig' failed: No such file or directory", {"build-tools": ["swig"]}),
        ("before-all", "./autogen.sh: line 3: autoreconf: command not found", {"build-tools": ["autoconf"]}),
        ("build", "make: nasm: No such file or directory", {"build-tools": ["nasm"]}),
        ("build", "sh: gfortran: command not found", {"languages": ["detected", "fortran"]}),
        ("build", "error: can't find Rust compiler", {"languages": ["detected", "rust"]}),
        ("build", "Caused by: Cargo metadata failed. Do you have cargo?", {"languages": ["detected", "rust"]}),
        (
            "build",
            "error: rustc 1.94.0 is not supported by the following package:\n  late@1.0.0 requires rustc 1.95",
            {"languages": ["rust=1.95"]},
        ),
        ("test", "sh: git: command not found", {"test-tools": ["git"]}),
        (
            "test",
            "OSError: libmagic.so.1: cannot open shared object file: No such file or directory",
            {"test-tools": ["libmagic"]},
        ),
    ],
)
def test_other_things_get_their_own_setting(hint, step, output, expected):
    assert _lines(hint(output, step)) == expected


def test_the_line_keeps_what_the_setting_has_and_never_adds_a_package_twice(hint):
    settings = 'system-packages = ["gmp=6"]'
    assert _lines(hint(_NO_HEADER.format("mpfr.h"), settings=settings)) == {"system-packages": ["gmp=6", "mpfr"]}
    assert "is installed in /opt/truewheel/system-packages" in hint(_NO_HEADER.format("gmp.h"), settings=settings)


def test_a_module_that_the_backend_went_on_without_gets_the_line_too(hint):
    call = Compile(["a.c"], "a.o", 0, 1, 1, 1, True, False, False, _NO_HEADER.format("yaml.h"), ["_yaml"])
    said = hint("", "audit", compiles=[call], error=JobError("a module failed to build", hint="mend it"))
    assert _lines(said) == {"system-packages": ["yaml"]}


@pytest.mark.parametrize(
    "output",
    [
        "-- Could NOT find Doxygen\nCMake Error at CMakeLists.txt:3:\n  Parse error.",
        "ModuleNotFoundError: No module named 'yaml'",
        "error: could not find file README",
        _NO_HEADER.format("own.h"),
    ],
)
def test_no_package_is_blamed_for_another_fault(hint, output):
    assert _lines(hint(output)) == {}


def test_a_script_that_the_sdist_lacks_is_named_when_it_fails_to_run(hint, write):
    write({"PKG-INFO": ""})
    said = hint(
        "bash: /project/ci/b.sh: No such file or directory", "before-all", 'before-all = "make; bash {project}/ci/b.sh"'
    )
    assert said.startswith("the sdist lacks ci/b.sh")
    assert "A checkout has them" in said
