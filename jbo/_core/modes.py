"""JAX's checking modes are for the user's code. jbo's own runs under the defaults."""

import contextvars
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")
Modes = tuple[tuple[Any, Any], ...]  # pairs of one of JAX's settings and its value

_PROMOTION: Modes = ((jax.numpy_rank_promotion, "allow"), (jax.numpy_dtype_promotion, "standard"))
_GUARDS = (
    jax.transfer_guard_host_to_device,
    jax.transfer_guard_device_to_device,
    jax.transfer_guard_device_to_host,
)
_overridden: contextvars.ContextVar[Modes] = contextvars.ContextVar("overridden", default=())


@contextmanager
def own_modes(blanks: bool) -> Iterator[None]:
    """jbo may broadcast, promote and transfer; and with `blanks`, return NaN."""
    own = [(setting, value) for setting, value in _PROMOTION if setting.value != value]
    own += [(guard, "allow") for guard in _GUARDS if guard.value not in (None, "allow")]
    own += [(jax.debug_nans, False)] * (blanks and jax.debug_nans.value)
    token = _overridden.set(users_modes() + tuple((setting, setting.value) for setting, _ in own))
    try:
        with in_modes(tuple(own)):
            yield
    finally:
        _overridden.reset(token)


def unchecked(function: Callable[P, T]) -> Callable[P, T]:
    return own_modes(blanks=False)(function)


def with_blanks(function: Callable[P, T]) -> Callable[P, T]:
    """For where NaN means that a row has failed, or has no value."""
    return own_modes(blanks=True)(function)


def users_modes() -> Modes:
    """What `own_modes` has set aside, for the user's own functions to run under."""
    return _overridden.get()


def is_debugging_nans() -> bool:
    return jax.debug_nans.value or (jax.debug_nans, True) in users_modes()


@contextmanager
def in_modes(modes: Modes) -> Iterator[None]:
    with ExitStack() as stack:
        for setting, value in modes:
            stack.enter_context(setting(value))
        yield


def raise_at_first_nan(compute: Callable[[], Any], cause: str) -> None:
    """Compute one operation at a time, so that the traceback ends at the line that made a NaN."""
    try:
        with jax.disable_jit(), jax.debug_nans(True):
            compute()
    except FloatingPointError as error:
        error.add_note(cause)
        raise
    raise FloatingPointError(cause)
