"""Fits a Gaussian process by its marginal likelihood, and finds the noise of 0.1 that the data were given."""

import math

import numpy as np
from scipy.optimize import minimize

import tapegrad as tg

NOISE = 0.1


def covariance(parameters: tg.Tensor, a: tg.Tensor, b: tg.Tensor) -> tg.Tensor:
    amplitude, length, _ = tg.exp(parameters)
    return amplitude**2 * tg.exp(-0.5 * ((a[:, None] - b) / length) ** 2)


def factor(parameters: tg.Tensor, x: tg.Tensor) -> tg.Tensor:
    return tg.linalg.cholesky(covariance(parameters, x, x) + tg.exp(2 * parameters[2]) * tg.eye(len(x)))


def negative_log_likelihood(parameters: tg.Tensor, x: tg.Tensor, y: tg.Tensor) -> tg.Tensor:
    """The parameters are the logarithms of the amplitude, the length scale and the noise."""
    lower = factor(parameters, x)
    whitened = tg.linalg.solve_triangular(lower, y)
    return whitened @ whitened / 2 + tg.log(lower.diagonal()).sum() + len(x) * math.log(2 * math.pi) / 2


def predict(parameters: tg.Tensor, x: tg.Tensor, y: tg.Tensor, new: tg.Tensor) -> tg.Tensor:
    lower = factor(parameters, x)
    return tg.linalg.solve_triangular(lower, y) @ tg.linalg.solve_triangular(lower, covariance(parameters, x, new))


def main() -> None:
    rng = np.random.default_rng(0)
    x = tg.tensor(rng.uniform(-4, 4, 200))
    y = tg.sin(2 * x) + rng.normal(0, NOISE, len(x))
    objective = tg.function(tg.value_and_grad(negative_log_likelihood))
    fit = minimize(objective, np.zeros(3), args=(x, y), jac=True, method="L-BFGS-B", bounds=[(-5, 3)] * 3)
    new = tg.linspace(-3.5, 3.5, 100)
    print(f"noise: {math.exp(fit.x[2]):.3f}")
    print(f"largest error of the prediction: {abs(predict(tg.tensor(fit.x), x, y, new) - tg.sin(2 * new)).max():.3f}")


if __name__ == "__main__":
    main()
