"""A compiler among the build's tools."""

import pytest

from truewheel.errors import SettingsError


@pytest.mark.parametrize("spec", ["gcc=13", "conda-forge::gxx_linux-64 >=12", "clang-19", "cxx-compiler"])
def test_it_is_refused_unless_it_is_waived(plan, spec):
    settings = f'[tool.truewheel]\nbuild-tools = ["{spec}"]\n'
    with pytest.raises(SettingsError, match="would not be used"):
        plan(settings)
    assert plan(f'{settings}waive = ["compiler"]').settings.build_tools == (spec,)


def test_a_compilers_runtime_and_other_tools_are_not(plan):
    assert plan('[tool.truewheel]\nbuild-tools = ["libgcc", "clang-format", "gfortran", "rust"]')
