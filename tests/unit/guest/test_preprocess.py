"""What keeps the compiler cache from giving a stale object."""

import pytest

from truewheel.guest.wrapper.compiler import is_cacheable, named_files
from truewheel.guest.wrapper.preprocess import digest_of_inputs


def _digest(code):
    return digest_of_inputs(f'# 0 "a.c"\n{code}\n'.encode())


@pytest.mark.parametrize(
    "code",
    [
        r'__asm__("\t.incbin\t\"a\"");',
        r'asm volatile (".INCLUDE \"a\"");',
        '__asm(".inc"\n# 7 "a.c"\n "bin" "\\"a\\"");',
        r'asm("\x2e\151ncbin \"a\"");',
        'asm(R"x(nop; ")"\n.incbin "a")x");',
        r'asm(".irp it,bin; .inc\\it \"a\"; .endr");',
        r'asm(".inc{lude|lude} \"a\"" :::);',
        "asm((directive()));",
    ],
)
def test_assembly_that_may_read_a_file_is_not_cached(code):
    assert not _digest(code)


@pytest.mark.parametrize(
    "code", ['int f(void) __asm__("" "g");', 'asm volatile("nop" ::: "memory");', 'puts(".include"); my_asm(1);']
)
def test_other_code_is(code):
    assert _digest(code)


def test_the_spaces_of_a_header_count(tmp_path):
    digests = set()
    for text in ("int a;", "int  a;", "int a;"):
        (header := tmp_path / "é.h").write_text(text)
        digests.add(_digest(f'# 1 "{header}" 1\nint a;'.replace("é", r"\303\251")))
    assert len(digests) == 2


@pytest.mark.parametrize("rest", ["a.S", "a.i", "-x assembler a.c", "-P a.c", "-fprofile-use a.c", "-Btools a.c"])
def test_nor_is_a_call_whose_input_the_preprocessor_does_not_show(rest):
    assert is_cacheable(["gcc", "-c", "a.c"])
    assert not is_cacheable(["gcc", "-c", *rest.split()])


def test_files_that_flags_name_are_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.c", "a.o", "a.d", "list", "more.s"):
        (tmp_path / name).touch()
    assert named_files(["gcc", "-c", "a.c", "-o", "a.o", "-MF", "a.d", "-fprofile-list=list", "-Wa,more.s"]) == [
        "a.c",
        "list",
        "more.s",
    ]
