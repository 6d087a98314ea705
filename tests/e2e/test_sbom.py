"""What every build says of the code in its wheel, and the symbols that it splits off."""

import json

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from support.command import truewheel
from support.marks import slow
from support.project import module

_CODE = """
    #include <expat.h>
    #include <string>
    #include <yaml.h>
    extern "C" int helper(void);
"""
_ARCHIVES = [
    "gcc -c -fPIC helper.c && ar rc libhelper.a helper.o",
    "echo 'int idle;' | gcc -xc -c -o idle.o - && ar rc libidle.a idle.o",
]


def _components(built):
    (text,) = (
        it.decode() for name, it in built.members.items() if name.endswith(".dist-info/sboms/truewheel.cdx.json")
    )
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    found = {}
    for component in json.loads(text)["components"]:
        found[component["name"]] = facts = {"version": component.get("version")}
        for it in component["properties"]:
            facts.setdefault(it["name"].removeprefix("truewheel:"), []).append(it["value"])
    return found


@pytest.mark.parametrize("toolchain", ["gcc", *slow("clang")])
def test_it_lists_what_is_vendored_linked_statically_or_included_and_ships_the_licences(project, toolchain):
    project.write("helper.c", "int helper(void) { return 1; }")
    project.write(
        "native.cpp", module("helper() + std::stoi(yaml_get_version_string()) + !XML_ExpatVersion()", prelude=_CODE)
    )
    project.setup("libraries=['yaml', 'expat', 'helper', 'idle'], library_dirs=['.']", sources=["native.cpp"])
    project.settings(
        toolchain=toolchain, system_packages=["yaml", "expat"], header_packages=["dlpack"], before_build=_ARCHIVES
    )
    built = project.build()
    found = _components(built)
    assert (found["yaml"]["included"], found["yaml"]["origin"]) == (["vendored"], ["system-packages"])
    assert found["yaml"]["file"][0] in built.members
    assert b"Permission is hereby granted" in built.members[found["yaml"]["license-file"][0]]
    # The tag would allow leaving it to the system, whose version is older.
    assert found["libexpat"]["included"] == ["vendored"]
    assert found["dlpack"]["included"] == ["headers"]
    assert found["libstdcxx-devel_linux-64"]["file"] == ["libstdc++.a"]
    assert found["libhelper"] == {
        "version": None,
        "origin": ["project"],
        "included": ["static"],
        "file": ["libhelper.a"],
    }
    assert "libidle" not in found


@pytest.mark.slow
def test_a_requirements_archive_and_the_compilers_openmp_are_named_by_their_packages(project):
    code = "#include <omp.h>\ndouble npy_spacing(double);"
    project.write("native.c", module("omp_get_max_threads() + npy_spacing(1)", prelude=code))
    folder = "library_dirs=[numpy.get_include() + '/../lib']"
    project.setup(f"libraries=['gomp', 'npymath', 'm'], {folder}", before="import numpy")
    project.settings(build_requires=["numpy"], glibc="2.28")
    found = _components(project.build())
    assert found["numpy"]["file"] == ["libnpymath.a"]
    assert found["numpy"]["license-file"]
    assert found["libgomp"]["license-file"]


@pytest.mark.slow
def test_a_prebuilt_library_and_a_thin_archive_of_a_hooks_are_listed(project):
    project.write("helper.c", "int helper(void) { return 1; }")
    (project.folder / "sample/libgiven.so").write_bytes(project.build().binary.replace(b"PyInit_", b"NoInit_"))
    project.write("native.c", module("helper()", prelude="int helper(void);"))
    project.setup("libraries=['helper']", more="package_data={'sample': ['*.so']}")
    project.settings(before_build="cd /usr/local/lib && gcc -c -fPIC /project/helper.c && ar rcT libhelper.a helper.o")
    found = _components(project.build())
    assert (found["libhelper"]["origin"], found["libhelper"]["included"]) == (["hooks"], ["static"])
    assert found["libgiven"]["file"] == ["sample/libgiven.so"]


@pytest.mark.slow
def test_a_folder_that_only_the_symbols_name_does_not_change_the_wheel(project):
    project.write("native.c", module("seven()", prelude='#include "seven.h"'))
    before = """
        import os
        os.mkdir(folder := f"/tmp/{os.urandom(4).hex()}")
        open(f"{folder}/seven.h", "w").write("int seven(void) { return 7; }")
    """
    project.setup("include_dirs=[folder]", before=before)
    assert project.build().binary == project.build().binary


@pytest.mark.slow
def test_symbols_come_with_a_stored_result_and_leave_with_their_wheel(project):
    def symbols():
        return sorted(project.out.glob(".reports/symbols/.build-id/*/*.debug"))

    built = project.build(cache=True)
    assert b".debug_line" not in built.binary
    assert b".symtab" not in built.binary
    (first,) = symbols()
    assert bytes.fromhex(first.parent.name + first.stem) in built.binary
    assert project.build(cache=True).job["cached"]
    assert symbols() == [first]

    project.write("native.c", module("8"))
    assert truewheel(*project.arguments()).status == 0
    (second,) = symbols()
    assert second != first
