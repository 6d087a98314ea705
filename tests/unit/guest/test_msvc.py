"""How the commands of Windows become those of GCC."""

import pytest

from truewheel.guest.wrapper import bridge, mingw, msvc


@pytest.mark.parametrize(
    ("given", "due"),
    [
        ("/c /nologo /O2 /W3 /GL /DNDEBUG /MD /EHsc /Tpa.cpp /Foa.obj", "-c -DNDEBUG -x c++ a.cpp -o a.obj"),
        ("-EHsc -MD -W4 -wd4996 /wd 4100 -Zc:__cplusplus /utf-8 /bigobj", ""),
        ("/D A=1 /DB#2 /UC /I x /FIy.h", "-DA=1 -DB=2 -UC -Ix -include y.h"),
        (
            "/std:c++20 /arch:AVX2 /openmp:llvm /J /Zp4",
            "-std=gnu++20 -march=x86-64-v3 -fopenmp -funsigned-char -fpack-struct=4",
        ),
        ("/O2 /Od", "-O0"),
        ("/Od /O2", ""),
        ("-std=c++11 -fvisibility=hidden -O3", "-std=c++11 -fvisibility=hidden -O3"),
    ],
)
def test_a_compilers_flags_are_translated(given, due):
    assert msvc.translate(given.split(), for_link=False) == due.split()


def test_a_linkers_flags_are_translated_in_any_case():
    given = (
        "/nologo /ltcg /DLL /manifest:EMBED,ID=2 /LibPath:x a.obj /out:m.pyd /NODEFAULTLIB:libucrt.lib /DEFAULTLIB:z"
    )
    assert msvc.translate(given.split(), for_link=True) == ["-shared", "-Lx", "a.obj", "-o", "m.pyd", "z.lib"]


@pytest.mark.parametrize(
    ("flag", "for_link"),
    [
        *((flag, False) for flag in ("/EHa", "/MDd", "/guard:cf", "-guard:cf", "/Zc:wchar_t-", "/Gv", "/RTC1", "/new")),
        *((flag, True) for flag in ("/DELAYLOAD:a.dll", "/MACHINE:X86", "/NODEFAULTLIB", "/FORCE", "/ENTRY:start")),
    ],
)
def test_a_flag_that_would_change_the_code_is_never_dropped(flag, for_link):
    with pytest.raises(SystemExit, match=f"MSVC's flag {flag} cannot be translated"):
        msvc.translate([flag], for_link=for_link)


def test_beside_gccs_own_flags_only_those_with_a_slash_are_msvcs(tmp_path):
    words = ["-MD", "-Wall", "/W4", "/DX", str(tmp_path / "new.o")]
    assert msvc.translate(words, for_link=False, dashes=False) == ["-MD", "-Wall", "-DX", str(tmp_path / "new.o")]


def test_paths_lose_their_drive_and_get_their_true_case(tmp_path):
    (tmp_path / "include").mkdir()
    there = "Z:" + str(tmp_path).replace("/", "\\")
    words = [f"-I{there}\\Include", f"/Fo{there}\\New.obj", f"/LIBPATH:{there}", "src\\a.c", '-DTEXT="Z:\\\\a"']
    due = [f"-I{tmp_path}/include", f"/Fo{tmp_path}/New.obj", f"/LIBPATH:{tmp_path}", "src/a.c", words[-1]]
    assert bridge.for_compiler(words) == due
    assert bridge.for_compiler([f"/DEF:{there}\\a.def"]) == [f"/DEF:{tmp_path}/a.def"]
    assert bridge.without_drives("abc://host/xyz:/a") == "abc://host/xyz:/a"


def test_other_programs_get_relative_paths_with_slashes_and_their_text_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "src/rust").mkdir(parents=True)
    words = ["src\\rust", "--manifest-path=src\\rust", "s/\\./x/", "\\tmp"]
    assert list(map(bridge.for_program, words)) == ["src/rust", "--manifest-path=src/rust", *words[2:]]


def test_a_response_file_is_split_as_on_windows():
    assert bridge.split('a\\b "c d\\\\" -DT=\\"x\\"\r\n"e"f') == ["a\\b", "c d\\", '-DT="x"', "ef"]


def _linked(args):
    settings = {"drop": [], "link": {"first": [], "last": ["-lpython3", "-lpython313"]}}
    return mingw.adapt(args, settings), settings["link"]["last"]


@pytest.fixture
def _own_variables(monkeypatch):
    monkeypatch.setattr("os.environ", {})


@pytest.mark.usefixtures("_own_variables")
@pytest.mark.parametrize(("output", "first"), [("m.pyd", "-lpython3"), ("m.cp313-win_amd64.pyd", "-lpython313")])
def test_only_a_module_without_a_tag_is_linked_with_the_stable_abi(output, first):
    assert _linked(["a.obj", "-o", output])[1][0] == first


@pytest.mark.usefixtures("_own_variables")
def test_another_wheels_cxx_library_is_refused_and_its_c_library_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(mingw, "_OTHERS", (str(tmp_path),))
    (tmp_path / "plain.lib").write_bytes(b"!<arch>\n\0__imp_add\0")
    (tmp_path / "torch.lib").write_bytes(b"!<arch>\n\0__imp_?add@@YAHHH@Z\0")
    assert _linked([f"-L{tmp_path}", "plain.lib", "ucrt.lib"])[0][1:] == ["./plain.lib"]
    for name in ("torch.lib", "-ltorch"):
        with pytest.raises(SystemExit, match=r"torch\.lib is a C\+\+ library that MSVC has built"):
            _linked([f"-L{tmp_path}", "a.obj", name])
