"""Builds that hang, or that have no end to their memory or their output."""

from pathlib import Path

import pytest

from support.project import module


@pytest.fixture
def site(site, sandbox):
    site.sandbox = sandbox
    return site


def test_one_that_hangs(site):
    site.project.settings(before_build=f"setsid sleep {site.word} & sleep {site.word}")
    assert "stopped after its timeout of 3 s" in site.build("--timeout=3").refusal(1)
    site.assert_recovers()


def test_one_that_passes_its_memory_limit(site):
    site.project.write("native.c", module(prelude='#include "/tmp/endless"'))
    site.project.settings(memory_limit="300MiB", before_build=f"mkfifo /tmp/endless; yes {site.word} > /tmp/endless &")
    refusal = site.build().refusal(1)
    assert "ran out of memory: it was stopped at its limit of 300 MiB, most of that in cc1" in refusal
    site.assert_recovers()


@pytest.mark.slow
def test_one_that_the_kernel_denies_memory_and_would_kill_first(site):
    site.project.settings(before_build="cat /proc/self/oom_score_adj; ulimit -v 500000; python -c 'bytearray(1 << 30)'")
    built = site.build()
    assert "run out of memory; try fewer --jobs" in built.refusal(1)
    assert "\n1000\n" in built.log


@pytest.mark.slow
def test_one_that_prints_without_end(site):
    site.project.settings(before_build=f"yes {site.word}")
    built = site.build()
    assert "stopped after printing 256 MiB" in built.refusal(1)
    assert len(built.output) < 5000
    assert Path(built.job["log"]).stat().st_size < 257 << 20
    site.assert_recovers()
