"""Importing this gives tapegrad the op "softplus" and the pass "use_softplus"."""

from pathlib import Path

import tapegrad as tg

__all__ = ["softplus"]

tg.load_plugin(Path(__file__).with_name("libsoftplus.so"))


def softplus(x: tg.Tensor, beta: float = 1.0, *, name: str | None = None) -> tg.Tensor:
    """`log(1 + exp(beta * x)) / beta`, without overflow."""
    result: tg.Tensor = tg.apply_op("softplus", x, beta=beta, name=name)
    return result
