"""From the solver's account to the setting that helps."""

import pytest

from truewheel.fetch.versions import unsolvable
from truewheel.locks.model import Spec


@pytest.mark.parametrize(("needed", "is_locked"), [("2.28", True), ("2.34", False)])
def test_a_library_that_needs_a_newer_glibc_says_which(needed, is_locked):
    said = f"geos 3.14 would require\n  __glibc >={needed},<3.0.a0, for which no candidates were found."
    error = unsolvable("system-packages", Spec(("geos>=3", "yaml"), glibc="2.17"), said)
    assert f"builds of geos>=3, for 'system-packages', need glibc {needed}, and this job has 2.17" in error.message
    assert ('set glibc = "2.28"' in error.hint) == is_locked


def test_another_system_s_name_is_translated():
    said = "No candidates were found for libyaml-devel *."
    error = unsolvable("system-packages", Spec(("gmp", "libyaml-devel")), said)
    assert error.hint == "conda-forge calls libyaml-devel yaml"
