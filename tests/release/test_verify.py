import json
import random
import zipfile

import pytest

from support import machine
from support.command import truewheel
from truewheel.errors import JobError
from truewheel.files import sha256_of
from truewheel.release.manifest import sums
from truewheel.release.verify import verify


def _reseal(dist, **changes):
    """As someone would who knows the format: every hash fits again."""
    manifest = json.loads((dist / "manifest.json").read_bytes()) | changes
    statement = json.loads((dist / "provenance.intoto.json").read_bytes())
    for subject in statement["subject"]:
        subject["digest"]["sha256"] = sha256_of(dist / subject["name"])
    (dist / "provenance.intoto.json").write_text(json.dumps(statement))
    manifest["files"] = {
        it: {"sha256": sha256_of(dist / it), "size": (dist / it).stat().st_size} for it in manifest["files"]
    }
    (dist / "manifest.json").write_text(json.dumps(manifest))
    (dist / "SHA256SUMS").write_bytes(sums({it: sha256_of(dist / it) for it in [*manifest["files"], "manifest.json"]}))


def _replace_member(wheel, name, content):
    with zipfile.ZipFile(wheel) as archive:
        members = [(info, archive.read(info)) for info in archive.infolist()]
    with zipfile.ZipFile(wheel, "w") as archive:
        for info, old in members:
            if info.filename != name or content is not None:
                archive.writestr(info, content if info.filename == name else old)


def test_one_changed_byte_in_any_file_fails_it_by_name(dist):
    chance = random.Random(7)
    for path in sorted(path for path in dist.rglob("*") if path.is_file()):
        whole = path.read_bytes()
        for at in (0, len(whole) - 1, *(chance.randrange(len(whole)) for _ in range(12))):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :])
            with pytest.raises(JobError) as caught:
                verify(dist)
            assert path.name in caught.value.message + caught.value.excerpt
        path.write_bytes(whole)
    assert verify(dist).project == "sample"


def test_a_missing_file_and_a_stranger_fail_it_and_a_signature_does_not(dist):
    (dist / "SHA256SUMS.asc").touch()
    assert "sample 2.0 is whole" in truewheel("verify", dist).output
    (dist / "sample-2.0.tar.gz").rename(dist / "sample-2.1.tar.gz")
    refusal = truewheel("verify", dist).refusal(1)
    assert "sample-2.0.tar.gz: it is missing" in refusal
    assert "sample-2.1.tar.gz: it is no part of the release" in refusal
    assert "is not a release" in truewheel("verify", dist / "avx2").refusal(2)


@pytest.mark.parametrize("content", [b"answer = 8", None])
def test_a_wheel_must_fit_its_record(dist, content):
    _replace_member(next(dist.glob("*.whl")), "sample/__init__.py", content)
    _reseal(dist)
    assert "sample/__init__.py" in truewheel("verify", dist).refusal(1)


def test_a_later_format_and_a_path_that_leaves_the_folder_are_refused(dist):
    _reseal(dist, version=3, truewheel="9.1")
    assert "truewheel 9.1" in truewheel("verify", dist).refusal(2)
    _reseal(dist, version=1, sdist="../sample-2.0.tar.gz")
    assert "manifest.json is damaged" in truewheel("verify", dist).refusal(1)


@pytest.mark.slow
def test_rebuilding_with_an_empty_store_finds_what_the_sdist_does_not_give(dist):
    manifest = json.loads((dist / "manifest.json").read_bytes())
    manifest["builds"][1]["settings"]["before-build"] = "echo '# more' >> sample/__init__.py"
    _reseal(dist, builds=manifest["builds"], truewheel="0.0.9")
    assert not [path for path in dist.rglob("*") if path.is_file() and b"only-the-maker" in path.read_bytes()]
    words = ("verify", dist, "--rebuild", "--sandbox", machine.quickest_sandbox())
    assert "FLAVOUR is not set" in truewheel(*words).refusal(2)
    done = truewheel(*words, env={"FLAVOUR": "only-the-maker-knows"})
    assert "installing gcc" in done.output
    refusal = done.refusal(1)
    assert "avx2/sample-2.0+avx2" in refusal
    assert "sample/__init__.py: line 2: '', then '# more'" in refusal
    assert "sample-2.0-cp" not in refusal
    assert "use version 0.0.9" in refusal
