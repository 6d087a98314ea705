"""Saves and loads a tensor of more than 2 GiB, and another after it, in the current folder."""

import os

import numpy as np
import safetensors
import tapegrad as tg

large = np.zeros(2**29 + 3, np.int32)
marks = [0, 2**28, 2**29, -1]
large[marks] = 1, 2, 3, 4
try:
    tg.save({"large": large, "after": np.int32([5, 6])}, "large.safetensors")
    assert os.path.getsize("large.safetensors") > 2**31
    with open("large.safetensors", "rb") as file:
        loaded = tg.load(file)
    assert (loaded["large"].shape, loaded["large"].numpy()[marks].tolist()) == (large.shape, [1, 2, 3, 4])
    with safetensors.safe_open("large.safetensors", "np") as opened:
        assert opened.get_tensor("after").tolist() == loaded["after"].tolist() == [5, 6]
finally:
    os.remove("large.safetensors")
print("ok")
