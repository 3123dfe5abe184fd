"""Print the coefficients of src/cpu/prelude/maths.h, lowest power first."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float64]


@dataclass(frozen=True)
class Fit:
    """function(x) = leading(x) + the sum of coefficient * x ** power, on [low, high]."""

    function: Callable[[Samples], Samples]
    leading: Callable[[Samples], Samples]
    powers: range
    low: float
    high: float
    dtype: type[np.floating] = np.float32


def log2p1(x: Samples) -> Samples:
    return np.log1p(x) / np.log(2)


def exp_of_double(x: Samples) -> Samples:
    return np.exp(2 * x)


FITS = {
    "exp": Fit(np.exp, lambda x: 1 + x, range(2, 7), -0.3466, 0.3466),
    "exp2": Fit(np.exp2, np.ones_like, range(1, 7), -0.5, 0.5),
    "log": Fit(np.log1p, np.positive, range(2, 10), -0.2929, 0.4143),
    "log2": Fit(log2p1, np.positive, range(1, 11), -0.2929, 0.4143),
    "tanh, near zero": Fit(np.tanh, np.positive, range(3, 13, 2), 0, 0.75),
    "tanh, exp(2x)": Fit(exp_of_double, np.ones_like, range(1, 6), -0.1733, 0.1733),
    "sinh": Fit(np.sinh, np.positive, range(3, 11, 2), 0, 1.25),
    "sin": Fit(np.sin, np.positive, range(3, 11, 2), 0, 1.5708, np.float64),
}


def minimax(basis: Samples, target: Samples) -> Samples:
    """Lawson's iteration: least squares, reweighted until the largest errors are level."""
    weights = np.ones_like(target)
    for _ in range(500):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], target * root)[0]
        weights *= np.abs(basis @ solution - target)
        weights /= weights.sum()
    return solution


def coefficients(fit: Fit) -> tuple[list[float], float]:
    """Round one coefficient at a time, so that the higher ones make up for its rounding."""
    x = np.linspace(fit.low, fit.high, 2000)
    x = x[x != 0]
    exact = fit.function(x)
    basis = x[:, None] ** np.array(fit.powers) / exact[:, None]
    relative_error = 1 - fit.leading(x) / exact
    rounded = []
    for column in range(len(fit.powers)):
        rounded.append(float(fit.dtype(minimax(basis[:, column:], relative_error)[0])))
        relative_error -= rounded[-1] * basis[:, column]
    return rounded, float(np.abs(relative_error).max())


if __name__ == "__main__":
    for name, fit in FITS.items():
        values, error = coefficients(fit)
        suffix = "F" if fit.dtype is np.float32 else ""
        print(f"{name}, relative error {error:.1e}:")
        print("    " + ", ".join(str(fit.dtype(value)) + suffix for value in values))
