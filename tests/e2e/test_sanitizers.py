"""The `clang` and `asan` configs."""

import pytest

from support.marks import slow
from support.project import module

_FAULTS = {
    "heap-buffer-overflow": "((char *)memset(PyMem_Malloc(8), 0, 8))[count]",
    "signed integer overflow": "INT_MAX - 4 + count",
}


def test_clang_compiles_and_lld_links(project):
    project.replace_with("cmake")
    built = project.build("--config", "clang")
    assert built.wheel.parent.name == "clang"
    assert "+clang-" in built.wheel.name
    assert b"clang version 21" in built.binary
    assert b"Linker: LLD" in built.binary
    assert built.job["checks"][0]["tests"] == {"glibc": "2.17", "passed": 2}


@pytest.mark.slow
def test_the_audit_names_the_file_under_clang_too(project):
    project.setup("extra_compile_args=['-march=native']")
    assert "native.c was compiled with -march=native" in project.build("--config", "clang").refusal()


@pytest.mark.parametrize("stack", ["asan", *slow("clang,asan")])
@pytest.mark.parametrize("report", _FAULTS)
def test_a_planted_fault_fails_under_the_sanitizers(project, stack, report):
    project.write("native.c", module(_FAULTS[report], prelude="static volatile int count = 8;"))
    project.write("test_it.py", "import sample\n\ndef test_answer():\n    assert isinstance(sample.answer(), int)\n")
    project.settings(test_requires=["pytest"], test_command="pytest {project}/test_it.py")
    refusal = project.build("--config", stack).refusal()
    assert "step 'test'" in refusal
    assert report in refusal
    assert "native.c:3" in refusal


@pytest.mark.slow
@pytest.mark.parametrize("stack", ["asan", "clang,asan"])
def test_sound_code_passes_under_them(project, stack):
    project.replace_with("cmake")
    built = project.build("--config", stack)
    assert "+asan" in built.wheel.name
    assert built.job["checks"][0]["tests"]["passed"] == 2
