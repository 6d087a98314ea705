"""A wheel's own requirements hold up nothing that can do without them."""

from truewheel.guest import messages


def test_one_that_is_given_by_its_address_matters_only_to_tests(sample):
    sample.pyproject["project"]["dependencies"] = ["Helper[fast] @ git+https://host.test/helper"]
    sample.save()
    assert sample.build().wheel
    sample.settings(test_command="true")
    assert "is given by its address" in sample.build().refusal(2)
    sample.settings(test_requires=["helper"])
    assert sample.build().wheel


def test_a_wheel_that_loads_only_with_them_can_be_rebuilt(sample):
    def load(guest):
        return messages.LoadReply(needs_requirements=not guest.installed and "*" not in guest.request.waived)

    sample.pyproject["project"]["dependencies"] = ["provider"]
    sample.settings(test_requires=["pytest"], test_command="true")
    sample.fake.on_load = load
    sample.make_releasable()
    assert sample.release().status == 0
    assert sample.truewheel("verify", "--rebuild", sample.out).status == 0


def test_a_lock_also_serves_a_build_without_tests_that_loads_only_with_them(sample):
    sample.pyproject["project"]["dependencies"] = ["provider"]
    sample.settings(test_requires=["pytest"], test_command="true")
    sample.fake.on_load = lambda guest: messages.LoadReply(needs_requirements=not guest.installed)
    sample.lock()
    assert sample.build("--locked", "--no-test").wheel
    assert sample.fake.calls("Load")[-1].installed == {"provider": "1.0"}
