"""A stored result is returned when nothing changed, and never when something did."""

import json
import os
import shutil
import tomllib

import pytest
import tomli_w

from support import machine
from support.command import OTHER_PYTHON, PYTHON, TOP, truewheel
from support.index import Index
from support.project import module
from truewheel.observer import Observer
from truewheel.store.disk import Store


@pytest.fixture
def project(project):
    """No store has seen it."""
    project.pyproject["project"]["name"] = f"sample-{os.urandom(4).hex()}"
    project.settings(test_command="python -c 'import sample'")
    return project


def _reason(project, *flags, **options):
    built = project.build(*flags, cache=True, **options)
    assert built.status == 0, built.output
    assert built.job["cached"] == (built.job["rebuilt-because"] is None)
    return built.job["rebuilt-because"]


def test_an_unchanged_job_needs_no_sandbox(project, tmp_path):
    project.commit()
    first = project.build(cache=True)
    expected, checks = first.wheel.read_bytes(), first.job["checks"]
    project.git("clone", "-q", project.folder, elsewhere := tmp_path / "elsewhere")
    project.git("-C", elsewhere, "remote", "remove", "origin")
    project.git("-C", elsewhere, "remote", "add", "origin", project.folder)
    again = project.build(cache=True, source=elsewhere, sandbox="docker", env={"DOCKER_HOST": f"unix://{tmp_path}/no"})
    assert again.wheel.read_bytes() == expected
    assert (again.job["cached"], again.job["checks"], again.run["sandbox"]) == (True, checks, None)
    assert "nothing changed" in again.output
    assert "running build_ext" in again.log
    assert not project.build().job["cached"]


def test_each_change_to_the_source_is_seen_and_named(project):
    assert _reason(project) == "it has no stored result"
    source = project.folder / "native.c"
    before = source.stat()
    source.write_text(module("8"))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert _reason(project) == "native.c changed"
    assert project.build(cache=True).evaluate() == 8

    data, link = project.write("data", ""), project.folder / "link"
    link.symlink_to("data")
    assert _reason(project) == "data, link changed"
    data.chmod(0o755)
    assert _reason(project) == "data changed"
    link.unlink()
    link.symlink_to("native.c")
    assert _reason(project) == "link changed"
    data.unlink()
    assert _reason(project) == "data changed"


def test_a_commit_or_a_tag_is_a_change_and_an_ignored_file_is_none(project):
    project.write(".gitignore", "*.log\n")
    project.commit()
    _reason(project)
    project.write("notes.log", "")
    assert _reason(project) is None
    project.git("tag", "v3")
    assert _reason(project) == "git's commit, tags or index changed"


def test_settings_and_the_choice_to_test_are_inputs(project, tmp_path):
    config = tmp_path / "mine.toml"
    config.write_text("cflags = '-DA'")
    _reason(project, "--config", config, "--no-test")
    assert _reason(project, "--config", config) == "whether tests run changed"
    config.write_text("cflags = '-DB'")
    assert _reason(project, "--config", config) == "the setting 'cflags' changed"
    config.write_text("cflags = '-DB'\ntest-command = 'false'")
    for _ in range(2):
        assert "step 'test'" in project.build("--config", config, cache=True).refusal()


@pytest.mark.slow
def test_a_requirement_that_another_run_refreshed_is_a_change(project, tmp_path):
    index, name = Index(tmp_path / "index"), f"truewheel_test_{os.urandom(6).hex()}"
    index.wheel(name, "1.0")
    project.pyproject["project"]["dependencies"] = [name]
    project.save()
    _reason(project, env=index.variables)
    index.wheel(name, "1.1")
    assert _reason(project, env=index.variables) is None
    assert project.build("--refresh", env=index.variables).status == 0
    assert _reason(project, env=index.variables) == f"its requirements changed: {name}-1.1-py3-none-any.whl"


def test_the_toolchain_in_the_lock_beside_an_sdist_is_an_input(project, tmp_path):
    sdist = shutil.make_archive(tmp_path / "sample-2.0", "gztar", tmp_path, "sample")
    truewheel("lock", sdist, "--python", PYTHON, "--sandbox", machine.quickest_sandbox(), cwd=tmp_path)
    _reason(project, "--locked", source=sdist)
    lock = tomllib.loads((tmp_path / "truewheel.lock").read_text())
    next(part for part in lock["toolchains"] if part["name"] == "frontend")["spec"]["requirements"].append("installer")
    (tmp_path / "truewheel.lock").write_text(tomli_w.dumps(lock))
    assert _reason(project, "--locked", source=sdist) == "the lock of the toolchain 'frontend' changed"


def test_another_truewheel_is_a_change(project, tmp_path):
    _reason(project)
    for name in ("src/truewheel", "build_configs", "toolchains"):
        shutil.copytree(TOP / name, tmp_path / "other" / name)
    with (tmp_path / "other/src/truewheel/__init__.py").open("a") as file:
        file.write("__version__ = '99'\n")
    assert _reason(project, env={"PYTHONPATH": tmp_path / "other/src"}) == "truewheel itself changed"


def test_a_damaged_result_is_built_again(project):
    wheel = project.build(cache=True).wheel
    expected = wheel.read_bytes()
    (stored,) = Store(Observer()).path("results").glob(f"*/{wheel.name}")
    stored.write_bytes(expected[:-1])
    assert _reason(project) == "the stored result is damaged"
    assert wheel.read_bytes() == expected


def test_an_abi3_result_covers_only_the_pythons_that_it_was_tested_on(project):
    project.setup("py_limited_api=True", more="options={'bdist_wheel': {'py_limited_api': 'cp310'}}")
    project.write("native.c", "#define Py_LIMITED_API 0x030a0000\n" + module())
    both = sorted([PYTHON, OTHER_PYTHON])
    _reason(project, "--python", both[0])
    assert _reason(project, "--python", ",".join(both)) == "the Pythons that share its wheel changed"
    again = project.build("--python", ",".join(both), cache=True)
    assert again.job["cached"]
    assert [check["python"] for check in again.job["checks"]] == both


def test_files_without_python_h_are_compiled_once_for_all_pythons(project):
    project.write("part.c", "int part;")
    project.setup(sources=["native.c", "part.c"])
    built = project.build("--python", f"{PYTHON},{OTHER_PYTHON}", "--jobs", 1, cache=True)
    cached = [{call["sources"][0] for call in job["compiles"] if call["cached"]} for job in built.run["jobs"]]
    assert cached == [set(), {"part.c"}]


@pytest.mark.parametrize("inline", [True, False])
def test_a_file_that_the_assembler_includes_is_not_missed(project, inline):
    assembly = '.pushsection .data; .globl value; .hidden value; value: .INCLUDE\t"value.inc"; .popsection'
    prelude = "extern int value;" + f"__asm__({json.dumps(assembly)});" * inline
    project.write("native.c", module("value", prelude=prelude))
    if not inline:
        project.write("value.S", f'{assembly}\n.section .note.GNU-stack,"",@progbits\n')
        project.setup("extra_objects=['value.o']", before="import os; os.system('cc -c value.S')")
    for value in (1, 2):
        project.write("value.inc", f".long {value}\n")
        assert project.build(cache=True).evaluate() == value


def test_neither_a_projects_ccache_conf_nor_a_changed_prefix_map_misleads_the_cache(project):
    project.write("ccache.conf", "remote_storage = file:/tmp/elsewhere")
    project.write("sub/name.h", "static const char *name(void) { return __builtin_FILE(); }")
    project.write("native.c", module(text="name()", prelude='#include "/project/sub/name.h"'))
    for folder in ("/one", "/two"):
        project.settings(cflags=[f"-ffile-prefix-map=/project/sub={folder}"])
        assert project.build(cache=True).evaluate() == f"{folder}/name.h"


def test_an_edit_of_spaces_gives_the_same_bytes_warm_and_cold(project):
    project.setup("extra_compile_args=['-g']")
    project.write("native.c", module("one() + 6", prelude='#include "one.h"'))
    project.write("one.h", "static int one(void) { return getpid() > 0; }")
    project.build(cache=True)
    project.write("one.h", "static int one(void)   {   return   getpid() > 0; }")
    assert project.build(cache=True).wheel.read_bytes() == project.build().wheel.read_bytes()


def test_a_new_header_that_hides_an_old_one_is_not_missed(project):
    project.write("second/value.h", "#define VALUE 1")
    project.write("native.c", module("VALUE", prelude="#include <value.h>"))
    project.setup("include_dirs=['first', 'second']")
    assert project.build(cache=True).evaluate() == 1
    project.write("first/value.h", "#define VALUE 2")
    assert project.build(cache=True).evaluate() == 2
