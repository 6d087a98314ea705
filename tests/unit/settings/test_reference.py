"""The JSON schema and the table in the docs agree with the parser."""

import tomllib

import jsonschema
import pytest

from truewheel.files import bundled
from truewheel.settings import reference
from truewheel.settings.configs import Configs
from truewheel.settings.model import KEYS


@pytest.fixture(scope="module")
def schema():
    jsonschema.Draft202012Validator.check_schema(reference.json_schema())
    return jsonschema.Draft202012Validator(reference.json_schema())


@pytest.mark.parametrize("path", sorted(bundled("build_configs").glob("*.toml")), ids=lambda path: path.stem)
def test_a_built_in_config_fits_the_schema_and_says_what_it_is_for(schema, path):
    assert list(schema.iter_errors(tomllib.loads(path.read_text()))) == []
    assert Configs({}).expand([path.stem])[-1].description


@pytest.mark.parametrize(
    "text", ["cflags = '-g'", "cflags = ['-g']", "environment = {A = 1}", "optimization = 2", "glibc = 2.28"]
)
def test_the_schema_accepts_what_the_parser_does(schema, text):
    assert schema.is_valid(tomllib.loads(text))


@pytest.mark.parametrize("text", ["cflag = '-g'", "strip = 'no'", "cpu = 'z80'", "optimization = 7", "cflags = [1]"])
def test_the_schema_refuses_what_the_parser_does(schema, text):
    assert not schema.is_valid(tomllib.loads(text))


def test_the_table_has_a_row_for_each_setting_that_says_how_it_stacks():
    rows = [line.split("|") for line in reference.markdown_table().splitlines()[2:]]
    stacking = {cells[1].strip("` "): cells[3].strip() for cells in rows}
    assert stacking.keys() >= KEYS.keys()
    assert [stacking[key] for key in ("cflags", "environment", "strip")] == ["appends", "merges", "replaces"]
