"""What a call on the host makes of the flags that its compiled part has set."""

import warnings
from functools import partial

import numpy as np

from jbo._core.checks import is_concrete
from jbo._core.modes import is_debugging_nans, raise_at_first_nan
from jbo._core.pytree import take
from jbo._core.sizes import Sizes
from jbo.loop._context import context_of
from jbo.loop._init import first_memory
from jbo.loop._state import Fault, State, raise_errors
from jbo.strategies import Strategy

_ADVICE = (
    "Check that the kernel or features, the acquisition and their gradients are finite, "
    "that a linear model's noise_variance is positive, "
    "and, with observed gradients, that the kernel is smooth"
)


def settled(after: State, before: State) -> State:
    """A compiled step's state, checked, with the user's own space in place of its narrowed copy."""
    return reported(after).replace(space=before.space)


def reported(state: State) -> State:
    """Raise the state's errors. A broken model only warns, once, since the trials are sound."""
    raise_errors(state.faults)
    if not (is_concrete(state.faults) and np.any(np.asarray(state.faults) & Fault.UNREPORTED)):
        return state
    if is_debugging_nans():
        first = np.argwhere(np.asarray(state.faults) & Fault.UNREPORTED)[0]
        one = take(state, tuple(first)) if len(first) else state
        sizes, fresh = Sizes.exactly(one.capacity, 0), one.replace(memory=first_memory(one))
        step = partial(one.strategy.propose, context_of(fresh, 1, sizes))
        raise_at_first_nan(step, f"{not_finite(one.strategy)}. {advice(one.strategy)}")
    message = f"{not_finite(state.strategy)}, so some points were chosen without its guidance"
    warnings.warn(f"{message}. {advice(state.strategy)}", RuntimeWarning, stacklevel=4)
    return state.replace(faults=state.faults & ~np.int32(Fault.UNREPORTED))


def advice(strategy: Strategy) -> str:
    if not (likelihood := getattr(getattr(strategy, "model", None), "likelihood", ())):
        return _ADVICE
    return (
        f"With {type(likelihood).__name__}, every value must be {likelihood.support}, "
        f"and none may be told a noise_variance. {_ADVICE}"
    )


def not_finite(strategy: Strategy) -> str:
    model = getattr(strategy, "model", None)
    name = "the default model" if model is None else f"the model {type(model).__name__}"
    if kernel := getattr(model, "kernel", None):
        name += f" with the kernel {type(kernel).__name__}"
    if acquisition := getattr(strategy, "acquisition", None):
        name += f", or the acquisition {type(acquisition).__name__},"
    return f"{name} gave numbers that are not finite"
