"""Trains a small network to tell three interleaved spirals apart, to 97% accuracy or better on unseen points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import tapegrad as tg

CLASSES = 3
LEARNING_RATE = 0.1
MOMENTUM = 0.9

Array = NDArray[Any]
Parameters = list[tg.Tensor]


def spirals(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    labels = rng.integers(CLASSES, size=count)
    radius = rng.uniform(0.1, 2, count)
    angle = 2 * np.pi * labels / CLASSES + 3 * radius + rng.normal(0, 0.25, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).astype(np.float32), labels


def logits(parameters: Parameters, points: Array) -> tg.Tensor:
    w1, b1, w2, b2, w3, b3 = parameters
    return tg.tanh(tg.tanh(points @ w1 + b1) @ w2 + b2) @ w3 + b3


def loss(parameters: Parameters, points: Array, labels: Array) -> tg.Tensor:
    return tg.mean(tg.sparse_softmax_cross_entropy(logits(parameters, points), labels))


@tg.function(engine="fused")
def step(parameters: Parameters, velocity: Parameters, points: Array, labels: Array) -> tuple[Parameters, Parameters]:
    gradients = tg.grad(loss)(parameters, points, labels)
    velocity = [MOMENTUM * v + g for v, g in zip(velocity, gradients, strict=True)]
    return [p - LEARNING_RATE * v for p, v in zip(parameters, velocity, strict=True)], velocity


def main() -> None:
    rng = np.random.default_rng(0)
    parameters = []
    for inputs, outputs in [(2, 32), (32, 32), (32, CLASSES)]:
        parameters.append(tg.tensor(rng.normal(0, inputs**-0.5, (inputs, outputs)), "float32"))
        parameters.append(tg.tensor(np.zeros(outputs), "float32"))

    velocity = [tg.zeros_like(p) for p in parameters]
    for _ in range(2000):
        parameters, velocity = step(parameters, velocity, *spirals(rng, 128))

    points, labels = spirals(rng, 2000)
    print(f"accuracy: {np.mean(logits(parameters, points).numpy().argmax(axis=1) == labels):.3f}")


if __name__ == "__main__":
    main()
