"""A folder may hold both sources and what truewheel writes."""

import pytest

_WHEEL, _LABELLED = "a-1-cp312-cp312-linux_x86_64.whl", "a-1+avx2-cp312-cp312-linux_x86_64.whl"
_DELIVERED = [
    _WHEEL,
    f"avx2/{_LABELLED}",
    f".reports/delivered/{_WHEEL}.receipt",
    f".reports/delivered/{_LABELLED}.receipt",
]
_REPORTS = ["run.json", "profile.json.gz", "report.html", "logs/cp312-x86_64-release.log", "symbols/.build-id/a/b"]


@pytest.mark.parametrize("out", ["", "pkg/data/"])
@pytest.mark.parametrize("is_this_runs", [True, False])
def test_only_what_truewheel_wrote_stays_out(write, snapshot, out, is_this_runs):
    sources = {"setup.py", *(out + name for name in ("table.txt", "logs/parser.py", "vendor-1-py3-none-any.whl"))}
    folder = write(dict.fromkeys([*sources, *(out + name for name in (*_DELIVERED, *_REPORTS))], ""))
    assert snapshot(folder, outputs=[folder / out] if is_this_runs else []).files == sources


def test_a_folder_of_nothing_but_output_is_not_copied(write, snapshot):
    folder = write(dict.fromkeys(["setup.py", *(f"old/{name}" for name in _DELIVERED)], ""))
    (folder / "new/out/.reports").mkdir(parents=True)
    (folder / "empty").mkdir()
    taken = snapshot(folder, outputs=[folder / "new/out", folder / "new/out/.reports"])
    assert {path.name for path in taken.folder.iterdir()} == {"setup.py", "empty"}


def test_a_file_that_is_only_named_like_a_report_is_a_source(write, snapshot):
    sources = {"setup.py", "pkg/report.html", "pkg/run.json"}
    assert snapshot(write(dict.fromkeys(sources, ""))).files == sources
