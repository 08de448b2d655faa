"""What can go wrong under a trace, and how the host reports it."""

import enum
import warnings
from typing import Any

import numpy as np

from jbo._core.checks import is_concrete
from jbo.strategies._base import Strategy


class Fault(enum.IntEnum):
    """The bits of `State.faults`."""

    FULL = 1
    UNKNOWN_TRIAL = 2
    NOT_PENDING = 4
    BAD_NOISE = 8
    OUTSIDE = 16
    BAD_PROPOSAL = 32
    BROKEN_MODEL = 64
    NARROWED = 128
    UNREPORTED = 256  # the broken model's warning is still to be given
    NOTHING_FEASIBLE = 512
    BAD_COST = 1024


_ERRORS = {
    Fault.FULL: "there are more trials than the state's capacity: use jbo.resize",
    Fault.UNKNOWN_TRIAL: "an id is unknown: no such trial was asked for",
    Fault.NOT_PENDING: "a trial is not pending: it was already told or cancelled",
    Fault.BAD_NOISE: "a noise_variance is negative or not finite",
    Fault.BAD_COST: "a cost is negative or infinite",
    Fault.OUTSIDE: "an observed point is outside the space",
    Fault.BAD_PROPOSAL: "the strategy proposed a point that is NaN or outside the unit cube",
    Fault.NOTHING_FEASIBLE: (
        "nothing is feasible: no point of the space was found that keeps its constraints and "
        "mixtures, and has any fixed values. A constraint is met at <= 0, and cannot be an equality"
    ),
    Fault.NARROWED: (
        "the study's points or values are beyond float32 precision: "
        "read and use study.state inside `with jax.enable_x64(True):`"
    ),
}


def raise_errors(faults: Any) -> None:
    if is_concrete(faults):
        bits = np.bitwise_or.reduce(np.asarray(faults), axis=None)
        if messages := [text for fault, text in _ERRORS.items() if bits & fault]:
            raise ValueError("; ".join(messages))


def is_unreported(faults: Any) -> bool:
    return is_concrete(faults) and bool(np.any(np.asarray(faults) & Fault.UNREPORTED))


def warn_of_broken(strategy: Strategy) -> None:
    """A warning and not an error, because the trials themselves are sound."""
    message = f"{not_finite(strategy)}, so some points were chosen without its guidance"
    warnings.warn(f"{message}. {ADVICE}", RuntimeWarning, stacklevel=5)


ADVICE = (
    "Check that the kernel or features, the acquisition and their gradients are finite, "
    "that a linear model's noise_variance is positive, "
    "and, with observed gradients, that the kernel is smooth"
)


def not_finite(strategy: Strategy) -> str:
    model = getattr(strategy, "model", None)
    name = "the default model" if model is None else f"the model {type(model).__name__}"
    if kernel := getattr(model, "kernel", None):
        name += f" with the kernel {type(kernel).__name__}"
    if acquisition := getattr(strategy, "acquisition", None):
        name += f", or the acquisition {type(acquisition).__name__},"
    return f"{name} gave numbers that are not finite"
