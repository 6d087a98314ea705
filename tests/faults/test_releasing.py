"""A release that is interrupted, or has a rival."""

import os
import signal

from support.processes import is_running


def test_ctrl_c_during_the_gates_is_no_finding(site):
    site.project.make_releasable()
    # As a terminal does, to every process of the group.
    process = site.start(command="release", prefix=["setsid"])
    site.wait(process, lambda: any(is_running(str(it)) for it in site.entries("scratch/*/first/out/*.tar.gz")))
    os.killpg(process.pid, signal.SIGINT)
    stopped = site.finish(process)
    assert stopped.refusal(130).startswith("error: interrupted")
    assert not site.project.out.exists()


def test_a_second_release_to_the_same_folder_waits_and_harms_nothing(site):
    site.project.settings(before_build=f"sh -c 'sleep 2' {site.word}")
    site.project.make_releasable()
    first = site.start(command="release")
    site.wait(first, lambda: is_running(site.word))
    second = site.build(command="release")
    assert site.finish(first).status == 0
    assert second.status == 2
    assert "waiting for another release" in second.output
    assert "holds a release already" in second.output
