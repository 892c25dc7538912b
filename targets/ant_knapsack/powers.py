"""Logarithms and powers of lanes. They are faster than the library's, and alike on every CPU.

A float's bits, read as an integer, are a piecewise linear logarithm of it. A minimax polynomial of
the significand supplies the curve.
"""

from ..compilation import subroutine
from .lanes import Lanes, bits_as_number, maximum, number_as_bits, significand


@subroutine
def log2(x: Lanes) -> Lanes:
    """Within 0.0002, for positive x."""
    m = significand(x)
    curve = (m * 3.0701178 - 128.5128655) + m * m * (
        m * 0.64515191 - 2.1206996 - m * m * 0.08161716
    )
    return bits_as_number(x) * 2.0**-23 + curve


@subroutine
def exp2(x: Lanes) -> Lanes:
    """Within 0.07%, for x up to 0. It stops falling at 2**-60, clear of slow subnormal floats."""
    line = number_as_bits((maximum(x, -60.0) + 127.0) * 2.0**23)
    m = significand(line)
    return line * ((1.7760535 - m * 1.3780093) + m * m * (0.7077953 - m * 0.10648243))
