"""L-BFGS in a fixed number of evaluations. Importing SciPy's would stall the workers."""

from collections.abc import Callable

import numpy as np

from cluster_tune.tuners.model.encoding import Array

LONGEST_MOVE = 1.0  # of any one coordinate


def minimise(
    loss: Callable[[Array], tuple[float, Array]], x: Array, scale: Array, evaluations: int
) -> Array:
    """`loss` gives a value and its gradient; `scale` is a guess at each coordinate's leeway."""
    value, gradient = loss(x)
    memory: list[tuple[Array, Array]] = []
    stride = 0.5
    for _ in range(evaluations - 1):
        move = -stride * _newton(gradient, scale**2, memory)
        move /= max(1, np.abs(move).max() / LONGEST_MOVE)
        if -move @ gradient < 0.02:
            break
        new_value, new_gradient = loss(x + move)
        if move @ (change := new_gradient - gradient) > 1e-9:
            memory.append((move, change))
        if new_value < value:
            x, value, gradient, stride = x + move, new_value, new_gradient, 1.0
        else:
            stride /= 2
    return x


def _newton(gradient: Array, diagonal: Array, memory: list[tuple[Array, Array]]) -> Array:
    """The inverse Hessian times the gradient, by the two-loop recursion."""
    shares = []
    for move, change in reversed(memory):
        shares.append(move @ gradient / (move @ change))
        gradient = gradient - shares[-1] * change
    result: Array = gradient * diagonal
    if memory:
        move, change = memory[-1]
        result *= move @ change / (change @ (diagonal * change))
    for move, change in memory:
        result += move * (shares.pop() - change @ result / (move @ change))
    return result
