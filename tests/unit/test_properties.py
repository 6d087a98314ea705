"""Seeded properties of stacking and of the keys of stored results. Sharding has its own, beside the matrices'."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from truewheel.observer import Observer
from truewheel.pipeline.context import RunPlan, new_context
from truewheel.pipeline.options import Options
from truewheel.pipeline.reuse import StoredResults
from truewheel.settings.layers import parse_layer, stack
from truewheel.source.snapshot import Snapshot
from truewheel.store.disk import Store

_seeded = settings(
    derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
_WORD = st.sampled_from(["a", "b", "c"])
_TABLE = st.fixed_dictionaries(
    {},
    optional={
        "optimization": st.sampled_from("0123"),
        "strip": st.booleans(),
        "before-build": _WORD,
        "label": _WORD,
        "cflags": st.lists(_WORD, max_size=2),
        "system-packages": st.lists(_WORD, max_size=2),
        "config-settings": st.dictionaries(_WORD, _WORD, max_size=2),
    },
)
_TREE = st.dictionaries(
    st.sampled_from(["a", "b", "d/a", "d/b", "da", "d a", "é"]),
    st.tuples(st.sampled_from(["file", "program", "link"]), _WORD),
    max_size=3,
)


def _stacked(tables):
    return stack(parse_layer(str(number), table) for number, table in enumerate(tables)).settings


@_seeded
@given(st.lists(_TABLE, max_size=5))
def test_lists_append_tables_merge_labels_join_and_the_last_of_all_else_wins(tables):
    def given_for(key):
        return [table[key] for table in tables if key in table]

    result = _stacked(tables)
    assert result.cflags == tuple(flag for flags in given_for("cflags") for flag in flags)
    assert result.config_settings == {
        key: value for table in given_for("config-settings") for key, value in table.items()
    }
    assert result.label == tuple(sorted(set(given_for("label"))))
    assert (result.optimization, result.strip) == (
        ["3", *given_for("optimization")][-1],
        [True, *given_for("strip")][-1],
    )


@_seeded
@given(st.lists(_TABLE, min_size=1, max_size=4), st.data())
def test_a_layer_that_comes_twice_counts_once_in_its_last_place(tables, data):
    layers = [parse_layer(str(number), table) for number, table in enumerate(tables)]
    again = data.draw(st.sampled_from(layers))
    assert stack([*layers, again]).settings == stack([*(it for it in layers if it is not again), again]).settings


def _key(job, tree, *, backwards=False):
    with tempfile.TemporaryDirectory() as folder:
        for name, (kind, text) in sorted(tree.items(), reverse=backwards):
            (path := Path(folder, name)).parent.mkdir(exist_ok=True)
            if kind == "link":
                path.symlink_to(text)
            else:
                path.write_text(text)
                path.chmod(0o755 if kind == "program" else 0o644)
                os.utime(path, (backwards, backwards))
        sources, store = {(): Snapshot(Path(folder), {}, {})}, Store(Observer())
        with store.scratch() as scratch:
            return (
                StoredResults(new_context(RunPlan([job]), Options(Path()), None, sources, store, scratch))
                ._entry(job)
                .name
            )


def test_two_sources_have_one_key_exactly_when_they_hold_the_same(plan):
    job = plan()

    @_seeded
    @given(_TREE, _TREE, st.data())
    def check(tree, changes, data):
        other = data.draw(st.sampled_from([tree, changes, tree | changes]))
        assert (_key(job, tree) == _key(job, other, backwards=True)) == (tree == other)

    check()


def test_two_jobs_have_one_key_exactly_when_their_settings_come_to_the_same(plan):
    job = plan()

    @_seeded
    @given(st.lists(_TABLE, max_size=2), _TABLE, st.integers(0, 99))
    def check(tables, more, seconds):
        first, second = _stacked(tables), _stacked([*tables, more])
        other = replace(job, name="other", configs=("other",), settings=replace(second, timeout=seconds))
        assert (_key(replace(job, settings=first), {}) == _key(other, {})) == (first == second)

    check()
