"""log Φ, Φ and exp from arithmetic alone: loops over them vectorise, where calls to libm would not."""

from typing import Any

import numpy as np

from genesift.kernels.lanes import inline

LOSS_ERROR = 7e-5
"""The loss is this close to −log Φ(η), or this share of 1 + η²/2 where η is negative."""
CERTAIN = 5.454169166
"""The margin above which the loss is zero. 1 − Φ is 2.5e-8 there."""

# In float32, so that the loss is computed in the precision of its argument.
_ZERO: Any = np.float32(0.0)
_P: Any = tuple(np.array([-3.752709601, 8.193751871], np.float32))
_Q: Any = tuple(np.array([1.703074631, 11.4002522, 102.7673324, -216.0297732, 3070.930051], np.float32))


@inline
def twice_loss(doubt: float) -> float:
    """−2 log Φ(CERTAIN − doubt), as the square of a minimax rational function that grows like ``doubt``."""
    w = doubt if doubt > 0.0 else _ZERO
    square = w * w
    above = square * square * ((w + _P[0]) * w + _P[1])
    below = ((((w + _Q[0]) * w + _Q[1]) * w + _Q[2]) * w + _Q[3]) * w + _Q[4]
    root: float = above / below
    return root * root


@inline
def exp_minus(x: float) -> float:
    """e⁻ˣ = 1 / (e^(x/64))⁶⁴, by Taylor's series. Relative error under 1e-4 for |x| ≤ 10; falls to 0 as x grows."""
    h = x * (1.0 / 64.0)
    power = 1.0 + h * (1.0 + h * (0.5 + h * (1.0 / 6.0 + h * (1.0 / 24.0))))
    power *= power
    power *= power
    power *= power
    power *= power
    power *= power
    return 1.0 / (power * power)


@inline
def phi(eta: float) -> float:
    """Φ(η), from the nearer tail, so that small probabilities of either class keep their order."""
    tail = exp_minus(0.5 * twice_loss(CERTAIN + abs(eta)))
    return tail if eta < 0.0 else 1.0 - tail
