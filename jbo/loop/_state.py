"""The scan's carry, and what can go wrong with it under a trace."""

import enum
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_count, check_type, is_concrete
from jbo._core.pytree import Pytree, static
from jbo.rows._columns import COLUMNS, Column, Schema
from jbo.rows._names import Names
from jbo.rows._rows import Rows
from jbo.spaces._space import Space
from jbo.strategies import Strategy


class Fault(enum.IntEnum):
    """The bits of `State.faults`. Those above are the columns'."""

    FULL = 1
    UNKNOWN_TRIAL = 2
    NOT_PENDING = 4
    OUTSIDE = 16
    BAD_PROPOSAL = 32
    BROKEN_MODEL = 64
    NARROWED = 128
    UNREPORTED = 256  # the broken model's warning is still to be given
    NOTHING_FEASIBLE = 512


_ERRORS = {
    Fault.FULL: "there are more trials than the state's capacity: use jbo.resize",
    Fault.UNKNOWN_TRIAL: "an id is unknown: no such trial was asked for",
    Fault.NOT_PENDING: "a trial is not pending: it was already told or cancelled",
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


def fault_of(column: Column) -> int:
    return 2 * max(Fault) << [name for name, c in COLUMNS.items() if c.refusal].index(column.name)


def raise_errors(faults: Any) -> None:
    if is_concrete(faults) and (bits := np.bitwise_or.reduce(np.asarray(faults), axis=None)):
        errors = _ERRORS | {fault_of(c): c.refusal for c in COLUMNS.values() if c.refusal}
        if messages := [text for fault, text in errors.items() if bits & fault]:
            raise ValueError("; ".join(messages))


class State(Pytree, kw_only=True):
    """What one step of the loop hands to the next. Read it through `jbo.result`."""

    space: Space
    strategy: Strategy
    maximize: tuple[bool, ...] = static()
    names: Names = static()
    keys: Array  # for the design, the strategy and the objective; each is folded with a trial's id
    rows: Rows
    num_trials: Array
    memory: Any
    faults: Array

    @property
    def capacity(self) -> int:
        """How many trials there is room for."""
        return self.rows.status.shape[-1]

    @property
    def schema(self) -> Schema:
        told = self.rows.told
        aux_like = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), told["aux"])
        counts = len(self.maximize), told["constraints"].shape[-1]
        return Schema(self.space, *counts, aux_like, self.names)

    @property
    def signs(self) -> Array:
        # Hidden from the compiler, or it would round minimising and maximising differently.
        return jax.lax.optimization_barrier(jnp.asarray(np.where(self.maximize, 1.0, -1.0)))

    def flagged(self, fault: int, happened: Any) -> Self:
        if isinstance(happened, bool | np.bool_) and not happened:
            return self
        happened = jnp.any(happened) if jnp.ndim(happened) else happened
        return self.replace(faults=self.faults | (happened * np.int32(fault)))

    def __repr__(self) -> str:
        return f"State({self.num_trials} of {self.capacity} trials, {type(self.strategy).__name__})"


def check_state(state: State) -> None:
    check_type(state, State, "state")
    raise_errors(state.faults)
    if state.num_trials.ndim:
        raise ValueError(f"state is a stack of shape {state.num_trials.shape}: use jax.vmap")


def objective_of(state: State, objective: int | str) -> int:
    objective = state.names.index_of(objective)
    if as_count(objective, "objective", minimum=0) >= len(state.maximize):
        raise ValueError(f"objective must be under {len(state.maximize)}, not {objective}")
    return int(objective)
