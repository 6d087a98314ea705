"""What a wheel's binaries are made of, and what the repair must leave of them."""

import subprocess
import zipfile

import pytest

from support.marks import slow
from support.project import module

_REAL_GCC = "/opt/truewheel/gcc/bin/x86_64-conda-linux-gnu-gcc --sysroot=$(echo /opt/truewheel/sysroot-2.17/*/sysroot)"
_RUNNER = """
    #include <stdio.h>
    int part(void);
    int main(void) {
      char tail[8] = "";
      FILE *self = fopen("/proc/self/exe", "rb");
      fseek(self, -7, SEEK_END);
      fread(tail, 1, 7, self);
      printf("%s %d", tail, VALUE);
    }
"""
_SHIP = "package_data={'sample': ['*']}"


def _findings(built, check):
    return {(it["file"].rpartition("/")[2], it["subject"]) for it in built.job["findings"] if it["check"] == check}


@pytest.mark.parametrize("stack", ["release", *slow("clang")])
def test_payloads_lto_archives_long_response_files_and_maps_survive(project, stack, tmp_path):
    project.write("runner.c", _RUNNER)
    project.write("part.c", "int part(void) { return 7; }")
    project.write("empty.c", "")
    project.write("native.c", module("part()", prelude="int part(void);"))
    folder = "/".join(["a long name" * 20] * 4)
    project.write("objects.rsp", f"'{folder}/empty.o'\n" * 2500)
    project.settings(
        before_build=[
            f"mkdir -p '{folder}' && cc -c empty.c -o '{folder}/empty.o'",
            "cc -flto -fPIC -c part.c && ar rc libpart.a part.o && ranlib libpart.a",
            "cc -shared -fPIC part.c -o /usr/local/lib/libvendored.so",
            "cc runner.c -DVALUE=1 -Wl,-Map,own.map -o sample/plain && grep -q crt own.map",
            "cc runner.c '-DVALUE=part()' -lvendored -o sample/patched",
            "stat -c %s sample/plain > sample/offset",
            "for name in plain patched; do printf PAYLOAD >> sample/$name; done",
        ]
    )
    project.setup("extra_objects=['libpart.a'], extra_link_args=['-flto', '@objects.rsp']", more=_SHIP)
    built = project.build("--config", stack)
    assert built.evaluate() == 7
    plain = built.members["sample/plain"]
    assert plain[int(built.members["sample/offset"]) :] == b"PAYLOAD"
    assert b".symtab" not in plain
    with zipfile.ZipFile(built.wheel) as archive:
        archive.extractall(tmp_path)
    for name, said in {"plain": b"PAYLOAD 1", "patched": b"PAYLOAD 7"}.items():
        (program := tmp_path / "sample" / name).chmod(0o755)
        assert subprocess.check_output(program) == said


@pytest.mark.slow
def test_code_from_past_the_wrapper_and_data_of_the_sandbox_are_found_and_prebuilt_code_is_not(project):
    project.write("given.c", "int given(void) { return 1; }")
    hooks = ["cc -fPIC -c given.c", "ar rc libgiven.a given.o", "cc -shared given.o -o libgiven.so", "rm given.[co]"]
    project.settings(before_build=[*hooks, "tar czf sample/vendor.tgz libgiven.*"])
    project.setup(more=_SHIP)
    (project.folder / "vendor.tgz").write_bytes(project.build().members["sample/vendor.tgz"])

    for name in ("object", "merged", "stripped", "vendored"):
        project.write(f"{name}.c", f"int {name}(void) {{ return 2; }}")
    project.write("other/native.c", "int namesake(void) { return 3; }")
    project.write("table.c", 'const char *table[] = {"/usr/local/share/table", "/usr/local/share/absent"};')
    prelude = "int given(void), object(void), merged(void), vendored(void);"
    project.write("native.c", module("given() + object() + merged() + vendored()", prelude=prelude))
    objects = ["libgiven.a", "object.o", "merged.o", "namesake.o"]
    project.setup(f"extra_objects={objects}, libraries=['vendored']", more=_SHIP)
    hooks = [
        "tar xf vendor.tgz && mv libgiven.so sample",
        f"{_REAL_GCC} -fPIC -c object.c",
        f"{_REAL_GCC} -fPIC -c other/native.c -o namesake.o",
        f"{_REAL_GCC} -fPIC -flto -c merged.c",
        f"{_REAL_GCC} -fPIC -shared -s stripped.c -o sample/libstripped.so",
        f"{_REAL_GCC} -fPIC -c vendored.c && cc -shared -fPIC vendored.o table.c -o /usr/local/lib/libvendored.so",
        "echo 1 > /usr/local/share/table",
    ]
    project.settings(before_build=hooks, waive=["data-path:/usr/local/share/*"])
    built = project.build()
    assert "was compiled past the compiler wrapper" in built.refusal()
    found = {subject or file for file, subject in _findings(built, "compiler")}
    assert found == {"object.c", "merged.c", "libstripped.so", "native.c", "vendored.c"}
    assert [subject for _, subject in _findings(built, "data-path")] == ["/usr/local/share/table"]
    assert "data-path" not in built.refusal()


@pytest.mark.slow
def test_an_object_from_past_the_wrapper_is_told_from_a_namesake_and_from_one_that_was_only_reworked(project):
    names = ["direct", "archived_under_a_long_name", "thin", "deleted", "unused", "joined", "renamed"]
    for number, name in enumerate(names):
        project.write(f"{name}.c", f"int {name}(void) {{ return {number}; }}")
        project.write(f"other/{name}.c", f"int {name}(void) {{ return -{number}1; }}")
    project.write("other/main.c", "int main(void) { return 0; }")
    used = [f"{name}()" for name in names if name != "unused"]
    project.write("native.c", module(" + ".join(used), prelude=f"int {', '.join(used)};"))
    hooks = [
        "cd other && cc -fPIC -c *.c && cc *.o -o program && cd ..",
        f"{_REAL_GCC} -fPIC -c direct.c archived_*.c thin.c unused.c && {_REAL_GCC} -fPIC -flto -c deleted.c",
        "ar rc libparts.a archived_*.o unused.o && ar rcT libthin.a thin.o",
        "ld -r other/joined.o -o joined.o && objcopy --prefix-alloc-sections=.text other/renamed.o renamed.o",
    ]
    project.settings(before_build=hooks)
    objects = ["direct.o", "libparts.a", "libthin.a", "deleted.o", "joined.o", "renamed.o"]
    project.setup(
        f"extra_objects={objects}", before="import atexit, os; atexit.register(os.system, 'ls build/lib* && rm *.o')"
    )
    found = {subject for _, subject in _findings(project.build(), "compiler")}
    assert found == {"direct.c", "archived_under_a_long_name.c", "thin.c", "deleted.c"}


@pytest.mark.slow
def test_a_library_for_ctypes_is_loaded_too(project):
    project.write("late.c", "int getentropy(void *, long); int late(void) { return getentropy(0, 0); }")
    project.settings(before_build="cc -shared -fPIC late.c -o sample/late.bin")
    project.setup(more=_SHIP)
    assert "sample/late.bin does not load: undefined symbol: getentropy" in project.build().refusal()
    project.settings(waive=["load:late.*"])
    assert "1 of 2 modules not loaded" in project.build().output


@pytest.mark.parametrize("symbol", ["PyInit__speedups", *slow("nowhere")])
def test_a_symbol_may_come_from_a_requirement(project, symbol):
    project.write("native.c", module(f"(long){symbol}()", prelude=f"void *{symbol}(void);"))
    project.pyproject["project"]["dependencies"] = ["markupsafe"]
    project.save()
    built = project.build()
    if symbol == "nowhere":
        assert "undefined symbol: nowhere" in built.refusal()
    else:
        assert len(built.job["checks"][0]["loaded"]["modules"]) == 1, built.output
