"""Trains a small convolutional network to name the shape in a noisy image, to 95% accuracy or better on unseen ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import tapegrad as tg

SIDE = 16
SHAPES = ("ring", "square", "plus", "cross")
LEARNING_RATE = 0.03
MOMENTUM = 0.9

Array = NDArray[Any]
Parameters = list[tg.Tensor]


def drawings(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Outlines of random place and size, with the axes (image, height, width, channel); and which shape each is."""
    labels, size = rng.integers(len(SHAPES), size=count), rng.uniform(3, 5, (count, 1, 1))
    y, x = np.abs(np.indices((SIDE, SIDE))[:, None] - rng.uniform(5, SIDE - 6, (2, count, 1, 1)))
    beyond = np.maximum(x, y) - size
    distances = [
        abs(np.hypot(x, y) - size),
        abs(beyond),
        np.maximum(np.minimum(x, y), beyond),
        np.maximum(abs(x - y), beyond),
    ]
    images = (np.choose(labels[:, None, None], distances) < 0.6) + rng.normal(0, 0.2, (count, SIDE, SIDE))
    return images[..., None].astype(np.float32), labels


def logits(parameters: Parameters, images: Array) -> tg.Tensor:
    filters1, bias1, filters2, bias2, weights, bias3 = parameters
    x = tg.max_pool2d(tg.relu(tg.conv2d(images, filters1, padding="same") + bias1), 2)
    x = tg.avg_pool2d(tg.relu(tg.conv2d(x, filters2, padding="same") + bias2), 4)
    return tg.einsum("nhwc,hwck->nk", x, weights) + bias3


def loss(parameters: Parameters, images: Array, labels: Array) -> tg.Tensor:
    return tg.sparse_softmax_cross_entropy(logits(parameters, images), labels).mean()


@tg.function(engine="fused")
def step(parameters: Parameters, velocity: Parameters, images: Array, labels: Array) -> tuple[Parameters, Parameters]:
    gradients = tg.grad(loss)(parameters, images, labels)
    velocity = [MOMENTUM * v + g for v, g in zip(velocity, gradients, strict=True)]
    return [p - LEARNING_RATE * v for p, v in zip(parameters, velocity, strict=True)], velocity


def main() -> None:
    rng = np.random.default_rng(0)
    parameters = []
    for shape in [(3, 3, 1, 8), (3, 3, 8, 16), (2, 2, 16, len(SHAPES))]:
        parameters.append(tg.tensor(rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape), "float32"))
        parameters.append(tg.zeros(shape[-1], "float32"))

    velocity = [tg.zeros_like(p) for p in parameters]
    for _ in range(500):
        parameters, velocity = step(parameters, velocity, *drawings(rng, 32))

    images, labels = drawings(rng, 1000)
    print(f"accuracy: {(logits(parameters, images).argmax(1) == labels).mean():.3f}")


if __name__ == "__main__":
    main()
