"""A release in parts, really built. What is refused is tested with the fakes."""

import json

import pytest

from support.command import PYTHON, abi, truewheel
from support.wheels import write_wheel
from truewheel.files import sha256_of


@pytest.mark.slow
def test_parts_give_the_bytes_of_a_single_run_and_bring_their_symbols_and_logs(project):
    project.write("ci/all.toml", f'python = "{PYTHON}"\ninclude = [{{ platform = "macos", archs = "arm64" }}]')
    project.settings(test_command="python -c 'import sample; assert sample.answer() == 7'")
    project.make_releasable()

    def release(*flags):
        made = truewheel("release", "--matrix", "all", *flags, cwd=project.folder)
        assert made.status == 0, made.output

    release("--sdist-only", "--out", "parts/sdist", "--sandbox", project.sandbox)
    release("--sdist", "parts/sdist", "--only", "*-release", "--out", "parts/linux", "--sandbox", project.sandbox)
    write_wheel(project.folder / "parts/macos", f"{abi(PYTHON)}-{abi(PYTHON)}-macosx_11_0_arm64")
    release("--gather", "parts", "--out", "dist")

    dist = project.folder / "dist"
    assert "Hermetic: 1 wheel. Only gathered: 1 wheel." in truewheel("verify", dist).output
    (build,) = json.loads((dist / "manifest.json").read_bytes())["builds"]
    assert build["tests"][PYTHON].startswith("passed")
    assert [(dist / name).read_bytes()[:4] for name in build["symbols"]] == [b"\x7fELF"]
    assert "assert sample.answer() == 7" in (dist / f".reports/logs/{build['job']}.log").read_text()
    assert "native.c" in truewheel("profile", dist / ".reports/parts" / build["job"]).output
    assert sha256_of(project.build("--no-test", source=dist / "sample-2.0.tar.gz").wheel) == sha256_of(
        dist / build["wheel"]
    )
