"""Which earlier wheels leave the output folder."""

import zipfile
from dataclasses import replace

import pytest

from truewheel.errors import SettingsError
from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.receipts import Receipts
from truewheel.results import Failure, JobResult


@pytest.fixture
def run(plan, tmp_path):
    """Ends one job with a wheel of this version, or with a failure. Returns what the output folder then holds."""

    def run(version, python="3.12", configs=(), tag=None):
        job, out = plan(python=python, configs=configs), tmp_path / "out"
        receipts, result = Receipts(out, tmp_path / "reports"), JobResult(job, tmp_path / "log")
        if version:
            tag = tag or f"{job.python.abi}-{job.python.abi}"
            wheel = tmp_path / f"demo-{version}-{tag}-{job.target.tag}.whl"
            zipfile.ZipFile(wheel, "w").close()
            result = replace(result, wheel=Delivery(out, receipts=receipts).deliver(job, wheel, tmp_path / "none"))
        else:
            result = replace(result, events=(Failure("build", "it failed", "", "", 1),))
        run.notes = list(receipts.supersede([result], [job]))
        return {" ".join(path.name.split("-")[1:3]) for path in out.rglob("*.whl")}

    return run


def test_another_version_moves_among_the_reports_for_every_python_and_label(run, tmp_path):
    run("1.0", "3.11")
    assert run("1.0+avx2", configs=["avx2"]) == {"1.0 cp311", "1.0+avx2 cp312"}
    assert run("1.1") == {"1.1 cp312"}
    assert len(list((tmp_path / "reports/superseded").rglob("demo-1.0*.whl"))) == 2


def test_a_job_that_now_fails_loses_its_wheel_and_no_other(run):
    run("1.0", "3.11")
    run("1.0", configs=["cross-compile"], tag="cp312-abi3")
    run("1.0", configs=["manylinux"])
    assert run(None) == {"1.0 cp311", "1.0 cp312"}
    assert run(None, configs=["cross-compile"]) == {"1.0 cp311"}


def test_an_abi3_wheel_goes_when_a_python_that_it_serves_fails(run):
    run("1.0", "3.10", tag="cp310-abi3")
    assert run("1.0", tag="cp312-abi3") == {"1.0 cp310", "1.0 cp312"}
    assert run(None, "3.11") == {"1.0 cp312"}


def test_a_jobs_wheel_with_another_tag_goes(run):
    run("1.0", tag="py3-none")
    assert run("1.0") == {"1.0 cp312"}


def test_a_wheel_that_truewheel_did_not_write_stays(run, tmp_path):
    run("1.0")
    (altered,) = (tmp_path / "out").glob("*.whl")
    altered.write_text("signed since")
    (tmp_path / "out/demo-0.9-cp312-cp312-win_amd64.whl").write_text("another machine's")
    assert run("1.1") == {"0.9 cp312", "1.0 cp312", "1.1 cp312"}
    assert len([note for note in run.notes if "stays" in note]) == 2
    with pytest.raises(SettingsError, match="is in the way"):
        run("1.0")
    assert altered.read_text() == "signed since"
