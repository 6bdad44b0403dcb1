"""log Φ, Φ and exp from arithmetic alone: loops over them vectorise, where calls to libm would not."""

from genesift.kernels.lanes import inline

LOSS_ERROR = 7e-5
"""The loss is this close to −log Φ(η), or this share of 1 + η²/2 where η is negative."""
CERTAIN = 5.454169166
"""The margin above which the loss is zero. 1 − Φ is 2.5e-8 there."""


@inline
def twice_loss(doubt: float) -> float:
    """−2 log Φ(CERTAIN − doubt), as the square of a minimax rational function that grows like ``doubt``."""
    w = doubt if doubt > 0.0 else 0.0
    square = w * w
    above = square * square * ((w - 3.752709601) * w + 8.193751871)
    below = ((((w + 1.703074631) * w + 11.4002522) * w + 102.7673324) * w - 216.0297732) * w + 3070.930051
    root = above / below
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
