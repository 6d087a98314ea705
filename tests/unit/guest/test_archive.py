from truewheel.guest.formats import archive


def _library(time, owner):
    def member(name, content):
        return f"{name:16}{time:<12}{owner:<6}{owner:<6}{644:<8}{len(content):<10}`\n".encode() + content

    return b"!<arch>\n" + member("odd.o/", b"abc") + b"\n" + member("even.o/", b"de")


def test_a_library_loses_its_times_and_owners_and_keeps_its_members():
    plain = archive.without_times_and_owners(_library(1798714195, 1000))
    assert plain == _library(0, 0)
    assert [plain[member] for member in archive.members(plain)] == [b"abc", b"de"]


def test_another_file_is_left_as_it_is():
    text = b"not an archive " + b"1" * 100
    assert archive.without_times_and_owners(text) == text
