"""The gates that judge how jobs ended. Those that judge what a real backend makes are in tests/release."""

import json
import re
import shutil

from support import elf
from support.command import PYTHON, abi
from truewheel.guest import messages


def _tripped(sample, *flags):
    made = sample.release(*flags)
    made.refusal(1)
    assert not sample.out.exists()
    return made.output


def test_audit(sample):
    marked = elf.library(marks=[("-march=native", "native.c")])
    sample.fake.on_build = lambda guest: guest.files.update({"sample/_native.so": marked})
    sample.make_releasable()
    assert "[host-cpu]" in _tripped(sample)


def test_tests_and_the_reports_of_a_failure(sample, tmp_path):
    sample.settings(test_command="false")
    sample.make_releasable()
    assert "failed in step 'test'" in _tripped(sample, "--reports", tmp_path / "reports")
    assert json.loads((tmp_path / "reports/run.json").read_bytes())["exit-status"] == 1


def test_no_tests_and_no_tag_are_warnings_unless_the_policy_requires_them(sample):
    sample.make_releasable(tag=None)
    made = sample.release()
    assert made.status == 0, made.output
    findings = json.loads((sample.out / "manifest.json").read_bytes())["findings"]
    assert {(it["check"], it["severity"]) for it in findings} >= {("tests", "warning"), ("tag", "warning")}
    sample.write("release/policy.toml", "require-tag = true\nrequire-tests = true")
    sample.commit()
    assert "fails the gate tag" in _tripped(sample)
    sample.git("tag", "2.0")
    assert "fails the gate tests" in _tripped(sample)


def test_skipped_tests_alone_are_no_pass_and_no_release(sample):
    sample.write("release/policy.toml", "require-tests = true")
    sample.settings(test_command="pytest")
    sample.fake.on_test = lambda guest: guest.report(test_later="skipped")
    sample.make_releasable()
    output = _tripped(sample)
    assert "built, but no test ran" in output
    assert "no tests ran on Python" in output


def test_a_wheel_that_is_not_for_everybody_needs_a_label(sample):
    sample.settings(sanitizers=["undefined"], cpu="avx")
    sample.make_releasable()
    output = _tripped(sample, "--no-test")
    assert re.search(r"error +metadata .* needs a sanitizer's runtime", output)
    assert re.search(r"warning +metadata .* needs a processor with avx", output)


def test_no_cell_may_be_missing(sample):
    sample.write("ci/foreign.toml", f'python = "{PYTHON}"\ninclude = [{{ platform = "macos" }}]')
    sample.write("build_configs/broken.toml", 'label = "broken"\nbefore-build = "false"')
    sample.write("ci/shaky.toml", f'configs = ["release", "broken"]\npython = "{PYTHON}"\nallow-failure = ["*broken"]')
    sample.make_releasable(tag=None)
    assert f"the cell {abi(PYTHON)}-macos would be missing" in _tripped(sample, "--matrix", "foreign")
    assert f"the cell {abi(PYTHON)}-x86_64-broken is missing" in _tripped(sample, "--matrix", "shaky")
    sample.write("release/policy.toml", 'matrix = "foreign"\nwaive = ["cells:*macos"]')
    sample.commit()
    assert re.search(r"waived +cells", sample.release().output)


def test_a_wheel_that_nothing_could_load_is_not_tested_and_needs_a_waiver(sample):
    sample.fake.on_load = lambda _guest: messages.LoadReply(not_loaded={"sample/_native.so": "it needs a driver"})
    sample.settings(test_command="true")
    built = sample.build()
    assert ("not tested: nothing in it could be loaded" in built.output, built.job["checks"][0]["tests"]) == (
        True,
        None,
    )
    shutil.rmtree(sample.out)
    sample.make_releasable()
    assert "nothing in it could be loaded" in _tripped(sample)
    sample.write("release/policy.toml", 'waive = ["load"]')
    sample.commit()
    sample.git("tag", "--force", "v2.0")
    assert sample.release().status == 0
