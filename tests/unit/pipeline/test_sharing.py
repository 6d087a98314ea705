"""One wheel for several Pythons."""

import pytest

from support.command import abi

_THREE = ("--python", "3.13,3.11,3.12")


def _give_tags(sample, tag="py3-none", *, since="3.10"):
    """Such a wheel is shared as an abi3 one is, and needs no abi3audit."""
    sample.fake.on_build = lambda guest: setattr(guest, "tag", tag if guest.python >= since else guest.tag)


def _served(built):
    return [[check["python"] for check in job["checks"]] for job in built.run["jobs"]]


def _pythons(sample, kind):
    return sorted(guest.python for guest in sample.fake.calls(kind))


@pytest.fixture
def sample(sample):
    sample.setup("py_limited_api=True")
    sample.settings(test_command="true")
    _give_tags(sample)
    return sample


@pytest.mark.parametrize("cores", [1, 3])
def test_the_oldest_python_builds_and_each_tests(sample, cores):
    built = sample.build(*_THREE, "--jobs", cores)
    assert built.wheel
    assert _pythons(sample, "BuildWheel") == ["3.11"]
    assert _served(built) == [_pythons(sample, "Test")] == [["3.11", "3.12", "3.13"]]
    assert [log.name for log in sample.out.glob(".reports/logs/*")] == ["cp311-x86_64-release.log"]


def test_a_wheel_that_nothing_foretold_is_shared_too_and_delivered_once(sample):
    sample.setup()
    built = sample.build(*_THREE, "--jobs", 3)
    assert built.wheel
    assert _served(built) == [["3.11", "3.12", "3.13"]]


def test_sharing_may_begin_at_a_later_python(sample):
    _give_tags(sample, since="3.12")
    built = sample.build(*_THREE, "--jobs", 3)
    assert (len(built.wheels), _served(built)) == (2, [["3.11"], ["3.12", "3.13"]])


@pytest.mark.parametrize(
    ("tags", "served"),
    [
        ({"3.14": "cp314-abi3"}, [["3.14", "3.15"], ["3.14t"]]),
        ({"3.14t": "cp314-abi3t"}, [["3.14"], ["3.14t"], ["3.15"]]),
        (dict.fromkeys(["3.14", "3.14t"], "cp314-abi3.abi3t"), [["3.14", "3.14t", "3.15"]]),
        ({"3.14t": "cp314-abi3.abi3t"}, [["3.14"], ["3.14t", "3.15"]]),
        # Either may be installed on 3.15.
        ({"3.14": "cp314-abi3", "3.14t": "cp314-abi3.abi3t"}, [["3.14", "3.15"], ["3.14t", "3.15"]]),
    ],
)
def test_abi3_serves_the_pythons_with_a_gil_and_abi3t_the_others(sample, monkeypatch, tags, served):
    def build(guest):
        guest.tag = tags.get(guest.python, f"{abi(guest.python).rstrip('t')}-{abi(guest.python)}")

    monkeypatch.setattr("truewheel.audit.formats.stable_abi.check_symbols", lambda *_: ())
    sample.fake.on_build = build
    built = sample.build("--python", "3.14,3.14t,3.15")
    assert (built.status, _served(built), len(built.wheels)) == (0, served, len(served))


def test_a_wheel_for_abi3t_alone_is_refused_from_a_python_with_a_gil(sample):
    _give_tags(sample, "cp315-abi3t")
    assert "tag it abi3.abi3t" in sample.build("--python", "3.15").refusal()


def test_stacks_share_nothing(sample):
    sample.write("ci/m.toml", 'configs = ["release", "avx2"]\npython = ["3.11", "3.12"]')
    assert _served(sample.ci("run")) == [["3.11", "3.12"], ["3.11", "3.12"]]


def test_after_a_failed_build_the_next_python_builds(sample):
    sample.fake.on_build = lambda guest: guest.fail() if guest.python == "3.11" else setattr(guest, "tag", "py3-none")
    built = sample.build(*_THREE, "--jobs", 3)
    assert (built.status, _served(built)) == (1, [[], ["3.12", "3.13"]])


@pytest.mark.parametrize(("allowed", "status"), [("3.11", 1), ("3.12", 0)])
def test_cells_that_share_a_wheel_each_keep_their_own_allowance(sample, allowed, status):
    sample.write("ci/m.toml", f'python = ["3.11", "3.12"]\nallow-failure = [{{ python = "{allowed}" }}]')
    sample.fake.on_test = lambda guest: guest.python == "3.12" and guest.fail()
    done = sample.ci("run")
    assert (done.status, len(done.wheels)) == (status, 1 - status), done.output
    assert not sample.ci("run").job["cached"]


def test_a_stored_result_covers_only_the_pythons_that_it_was_tested_on(sample):
    sample.build("--python", "3.11", cache=True)
    built = sample.build("--python", "3.11,3.12", cache=True)
    assert built.job["rebuilt-because"] == "the Pythons that share its wheel changed"
    again = sample.build("--python", "3.11,3.12", cache=True)
    assert (again.job["cached"], _served(again), sample.fake.guests) == (True, [["3.11", "3.12"]], [])
