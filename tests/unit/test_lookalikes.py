"""Things that only resemble a token or an outdated wheel."""

import zipfile

import pytest

from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.receipts import Receipts
from truewheel.results import JobResult
from truewheel.settings.private import secret_addresses


@pytest.mark.parametrize(
    ("path", "is_secret"),
    [
        ("SomeOrganization/simple-parser", False),
        ("PublicPackages/_packaging/feed/pypi/simple/", False),
        ("my-project-123456/repository/simple/", False),
        ("aB3dE5fG7hJ9kL/team/python/simple/", True),
        ("secrettoken123/simple", True),
        ("1234567890123456/simple", True),
    ],
)
def test_the_words_of_a_path_are_no_token(path, is_secret):
    assert bool(secret_addresses(f"https://host.test/{path}")) == is_secret


def test_another_distribution_of_the_same_job_stays(plan, tmp_path):
    job, receipts = plan(python="3.12"), Receipts(out := tmp_path / "out", tmp_path / "reports")
    for name in ("demo", "demo_binary"):
        zipfile.ZipFile(wheel := tmp_path / f"{name}-1.0-cp312-cp312-{job.target.tag}.whl", "w").close()
        delivered = Delivery(out, receipts=receipts).deliver(job, wheel, tmp_path / "none")
        assert not list(receipts.supersede([JobResult(job, tmp_path / "log", wheel=delivered)], [job]))
    assert len(list(out.glob("*.whl"))) == 2
