"""A release that is interrupted, or has a rival."""

import os
import signal

import pytest

from support.command import PYTHON
from support.processes import is_running

_ONE_PYTHON = f"--python={PYTHON}"


@pytest.mark.slow
def test_ctrl_c_during_the_gates_is_no_finding(site):
    site.project.make_releasable()
    # As a terminal does, to every process of the group.
    process = site.start(_ONE_PYTHON, command="release", prefix=["setsid"])
    site.wait(process, lambda: any(is_running(str(it)) for it in site.entries("scratch/*/first/out/*.tar.gz")))
    os.killpg(process.pid, signal.SIGINT)
    stopped = site.finish(process)
    assert stopped.refusal(130).startswith("error: interrupted")
    assert not site.project.out.exists()


@pytest.mark.slow
def test_a_second_release_to_the_same_folder_waits_and_harms_nothing(site):
    # With only one command the shell would become it, and the word would be gone.
    site.project.settings(before_build=f"sh -c 'sleep 2; true' {site.word}")
    site.project.make_releasable()
    first = site.start(_ONE_PYTHON, command="release")
    site.wait(first, lambda: is_running(site.word))
    second = site.build(_ONE_PYTHON, command="release")
    assert site.finish(first).status == 0
    assert second.status == 2
    assert "waiting for another release" in second.output
    assert "holds a release already" in second.output
