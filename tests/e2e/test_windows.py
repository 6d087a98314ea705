"""Building for Windows, and testing under Wine."""

import json
import os
import re
import shutil

import pytest

from support.command import truewheel
from support.project import module

pytestmark = pytest.mark.slow
_WINDOWS = ("--config", "windows", "--python", "3.13")


def _tested_with(project, code):
    project.write("check.py", f"import sample\n{code}")
    return (*_WINDOWS, "--config", project.write("tested.toml", 'test-command = "python {project}/check.py"'))


def test_code_for_msvc_is_built_right_and_alike_in_both_sandboxes(project, both_sandboxes):
    project.replace_with("windows")
    # Its headers are those that need MS_WIN64.
    flags = ("--config", "windows", "--python", "3.10")
    built = project.build(*flags, sandbox="bwrap")
    assert built.wheel.name == "sample-2.0-cp310-cp310-win_amd64.whl"
    assert built.job["checks"][0]["tests"] == {"Wine": "10.0", "passed": 4}
    assert built.job["findings"] == []
    assert "not by MSVC" in built.output
    assert "VS_VERSION_INFO".encode("utf-16-le") in built.members["sample/_native.cp310-win_amd64.pyd"]
    assert [name for name in built.members if name.startswith("sample.libs/engine-")]
    assert {"native.cpp", "parts/sum.c"} <= {name for it in built.job["compiles"] for name in it["sources"]}
    sbom = json.loads(built.members["sample-2.0.dist-info/sboms/truewheel.cdx.json"])
    assert any(it["name"].startswith("libstdcxx") for it in sbom["components"])
    assert any(b"sum.c" in path.read_bytes() for path in project.out.glob(".reports/symbols/.build-id/*/*.debug"))
    content = built.wheel.read_bytes()
    assert project.build(*flags, "--no-test", sandbox="docker").wheel.read_bytes() == content


def test_a_flag_that_cannot_be_translated_is_named_and_can_be_dropped(project):
    project.setup("extra_compile_args=['/guard:cf', '-march=native']")
    assert "MSVC's flag /guard:cf cannot be translated" in project.build(*_WINDOWS).refusal()
    project.settings(drop_flags=["/guard:cf"])
    assert "native.c was compiled with -march=native" in project.build(*_WINDOWS).refusal()


def test_an_object_from_another_compiler_and_a_path_to_the_sandboxs_data_are_found(project):
    compiler = "/opt/truewheel/mingw/bin/x86_64-w64-mingw32-gcc"
    for name in ("short.c", "of_seventeen_17.c", "merged.c", "big.c"):
        project.write(name, f"__declspec(dllexport) int in_{name[:-2]}(void) {{ return 1; }}")
    project.write("lib.c", '__declspec(dllexport) const char *where(void) { return "/usr/local/share/table.txt"; }')
    project.write("native.c", module(text="where()", prelude="const char *where(void);"))
    library = "gcc -shared lib.c -o /usr/local/bin/where.dll -Wl,--out-implib,/usr/local/lib/libwhere.dll.a"
    hook = f"{compiler} -c short.c of_seventeen_17.c && {library} && touch /usr/local/share/table.txt"
    hook += f" && {compiler} -flto -c merged.c && {compiler} -Wa,-mbig-obj -c big.c"
    project.settings(before_build=f"{hook} && gcc -shared big.c of_seventeen_17.c -o namesakes.dll")
    project.setup("extra_objects=['short.o', 'of_seventeen_17.o', 'merged.o', 'big.o'], libraries=['where']")
    said = project.build(*_WINDOWS).refusal()
    found = re.findall(r"(\S+) was compiled past the compiler wrapper", said)
    assert found == ["big.c", "merged.c", "of_seventeen_17.c", "short.c"]
    assert "it looks for data in /usr/local/share/table.txt" in said


def test_the_cache_sees_a_header_that_is_named_as_on_windows(project):
    project.write("native.c", module("VALUE", prelude='#include "sub\\value.h"'))
    wheels = []
    for value in (1, 2, 1):
        project.write("sub/value.h", f"#define VALUE {value}")
        project.write("NOTES", str(len(wheels)))
        wheels.append((built := project.build(*_WINDOWS, cache=True)).members["sample/_native.cp313-win_amd64.pyd"])
    assert wheels[0] == wheels[2] != wheels[1]
    assert built.job["compiles"][0]["cached"]


def test_cmake_sees_windows_and_runs_what_it_builds(project):
    project.replace_with("cmake")
    check = "from sample import _native\nassert (_native.probed, _native.processor) == ('x86_64', 'AMD64')"
    check += f"\nimport os\nassert os.cpu_count() == {os.cpu_count()}"
    assert project.build(*_tested_with(project, check), sandbox="bwrap").wheel.match("*-cp313-win_amd64.whl")


def test_meson_links_a_library_of_conda_forge_which_is_vendored(project):
    project.replace_with("meson")
    script = (project.folder / "meson.build").read_text()
    probe = """probe = cc.run('#include <stdio.h>\\nint main(void) { printf("ran"); }')\n"""
    rest = script[script.index("python = ") :].replace("dependency('yaml-0.1')", "cc.find_library('yaml')")
    project.write("meson.build", f"project('sample', 'c')\ncc = meson.get_compiler('c')\n{probe}{rest}")
    built = project.build(*_tested_with(project, "assert sample.answer() == 'ran x86_64 0.2', sample.answer()"))
    assert [name for name in built.members if name.startswith("sample.libs/yaml-")]
    (import_library,) = (content for name, content in built.members.items() if name.endswith(".dll.a"))
    assert import_library[24:48].split() == [b"0"] * 3, "it holds the time and the owner of the build"


def test_rust_is_built(project):
    project.replace_with("rust")
    assert project.build(*_tested_with(project, "assert sample.answer() == 'one 7 own'")).wheel.match("*-win_amd64.whl")


def test_a_release_is_rebuilt_and_a_runner_tests_that_very_wheel(project, tmp_path):
    project.write("native.c", "#define Py_LIMITED_API 0x030d0000\n" + module())
    project.setup("py_limited_api=True", more="options={'bdist_wheel': {'py_limited_api': 'cp313'}}")
    project.write("check.py", "import os, sample, sys\nassert sample.answer() == int(os.getenv('DUE', sys.argv[1]))")
    project.settings("cibuildwheel", test_command="python {project}/check.py %ANSWER%", environment={"ANSWER": "7"})
    project.write("ci/release.toml", 'configs = "windows"\npython = "3.13"\n')
    project.make_releasable()
    released = project.release("--matrix", "release")
    assert released.wheel.name == "sample-2.0-cp313-abi3-win_amd64.whl"
    (build,) = json.loads((project.out / "manifest.json").read_bytes())["builds"]
    assert ("not by MSVC" in build["remark"], build["tests"]) == (True, {"3.13": "passed on Wine 10.0"})
    rebuilt = truewheel("verify", project.out, "--rebuild", "--sandbox", project.sandbox)
    assert rebuilt.status == 0, rebuilt.output

    # Wine stands in for the runner.
    (runner := tmp_path / "runner").mkdir()
    staged = truewheel("ci", "stage", "--sdist", project.out, "--out", runner / "handover", cwd=project.folder)
    assert staged.status == 0, staged.output
    (runner / "handover/.gitignore").unlink()
    shutil.copy(released.wheel, runner / "handover")
    (runner / "pyproject.toml").write_text('[tool.truewheel]\ninclude-ignored = ["handover/*"]\n')
    retest = "python handover/retest.py cp313-x86_64-windows sources handover"
    script = f"python -m tarfile --filter tar -e handover/sources.tar sources && {retest} && ! DUE=8 {retest}"
    done = truewheel("shell", runner, *_WINDOWS, "--sandbox", project.sandbox, "--", script)
    assert (done.status, done.output.count("fails on this runner")) == (0, 1), done.output
