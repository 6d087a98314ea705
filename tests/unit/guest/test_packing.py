"""Packing gives the bytes that earlier releases were made with."""

import zipfile
from pathlib import Path

from truewheel.guest.formats.wheel import pack, unpack
from truewheel.guest.protocol import EPOCH


def test_a_released_wheel_packs_to_the_same_members(tmp_path):
    (released,) = (Path(__file__).parents[2] / "samples/0.1.0/release").glob("*.whl")
    pack(unpack(released, tmp_path / "tree"), again := tmp_path / "again.whl", EPOCH, zipfile.ZIP_DEFLATED)

    def members(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return [(it.filename, it.date_time, it.external_attr, archive.read(it)) for it in archive.infolist()]

    assert members(again) == members(released)
