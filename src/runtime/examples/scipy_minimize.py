"""Minimises Rosenbrock's function with each method of SciPy's that uses a gradient. Nothing is converted by hand."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

import tapegrad as tg

START = np.array([1.6, 0.9, 0.1])


def rosenbrock(x: tg.Tensor) -> tg.Tensor:
    return tg.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def hessian_times(x: tg.Tensor, direction: tg.Tensor) -> Any:
    return tg.grad(lambda x: tg.grad(rosenbrock)(x) @ direction)(x)


def main() -> None:
    matrix, product = {"hess": tg.function(tg.hessian(rosenbrock))}, {"hessp": tg.function(hessian_times)}
    methods: list[tuple[str, dict[str, Any]]] = [
        *((method, {}) for method in ("CG", "BFGS", "L-BFGS-B", "SLSQP")),
        ("TNC", {"options": {"maxfun": 1000}}),
        *((method, matrix) for method in ("dogleg", "trust-exact")),
        *(
            (method, second)
            for method in ("Newton-CG", "trust-ncg", "trust-krylov", "trust-constr")
            for second in (matrix, product)
        ),
    ]
    value_and_gradient = tg.function(tg.value_and_grad(rosenbrock))
    for method, options in methods:
        result = minimize(value_and_gradient, START, jac=True, method=method, tol=1e-9, **options)
        print(f"{method}: {np.abs(result.x - 1).max():.1e} from the minimum")


if __name__ == "__main__":
    main()
