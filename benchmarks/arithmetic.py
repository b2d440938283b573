"""How much arithmetic a step has, and how fast a device can do it."""

import math
import timeit
from typing import Any

import jax

from forensics_core.fast_cpu import on_cpu


def operations(jaxpr: Any) -> float:
    """Counts the operations in products and convolutions, over all loop turns and the largest branches."""
    total = 0.0
    for equation in jaxpr.eqns:
        name, settings = equation.primitive.name, equation.params
        if name == "dot_general":
            summed = (equation.invars[0].aval.shape[axis] for axis in settings["dimension_numbers"][0][0])
            total += 2 * equation.outvars[0].aval.size * math.prod(summed)
        elif name == "conv_general_dilated":
            kernel = equation.invars[1].aval
            taps = kernel.size / kernel.shape[settings["dimension_numbers"].rhs_spec[0]]
            total += 2 * equation.outvars[0].aval.size * taps / math.prod(settings["lhs_dilation"])
        else:
            inner = [operations(each) for each in jax.tree.leaves(settings) if hasattr(each, "eqns")]
            total += max(inner, default=0) * (settings["length"] if name == "scan" else 1)
    return total


def matrix_rate(dtype: str) -> float:
    """Returns the operations a second in one large product. Random numbers are slower than ones."""
    side = 2048 if on_cpu() else 8192
    square, multiply = jax.random.normal(jax.random.key(0), (side, side), dtype), jax.jit(jax.numpy.matmul)
    return 2 * side**3 / min(timeit.repeat(lambda: multiply(square, square).block_until_ready(), number=1))
