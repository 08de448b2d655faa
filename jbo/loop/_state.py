"""The state: its table of trials, its error flags, and how it is made and resized."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import control
from jbo._core.checks import as_count, as_key, check_size, check_type, is_concrete
from jbo._core.compilation import program
from jbo._core.modes import is_debugging_nans, raise_at_first_nan, with_blanks
from jbo._core.pytree import Pytree, static, take, unshared, with_float_settings
from jbo._core.sizes import Sizes
from jbo.learning._learner import is_memory
from jbo.loop._context import context_of, limited_region, region_of
from jbo.loop._faults import ADVICE, Fault, is_unreported, not_finite, raise_errors, warn_of_broken
from jbo.loop._records import Status
from jbo.spaces._given import as_space
from jbo.spaces._space import Space
from jbo.strategies._base import Strategy
from jbo.strategies._bayes import BayesOpt

_FARTHEST = 1e3  # widths of a range; no model tells farther points apart


class Table(Pytree, kw_only=True):
    """Row i is trial i. What is not yet told is 0, so that `jax_debug_nans` finds nothing."""

    x: Any
    unit: Array  # x's coordinates, so that a step need not encode every row again
    code: Array
    status: Array
    value: Array  # (capacity, objectives)
    constraints: Array
    noise_variance: Array
    aux: Any
    gradient: Any = None  # (capacity, objectives, d), in the user's units, once one is told
    gradient_mask: Any = None
    outside: Any = None  # (capacity,), once a trial lies outside the space
    cost: Any = None  # (capacity,), once one is told; -1 where none was


class State(Pytree, kw_only=True):
    """Everything that the loop knows. Read it through `jbo.result`."""

    space: Space
    strategy: Strategy
    maximize: tuple[bool, ...] = static()
    keys: Array  # for the design, the strategy and the objective; each is folded with a trial's id
    table: Table
    num_trials: Array
    memory: Any
    faults: Array

    @property
    def capacity(self) -> int:
        """How many trials there is room for."""
        return self.table.status.shape[-1]

    def __repr__(self) -> str:
        return f"State({self.num_trials} of {self.capacity} trials, {type(self.strategy).__name__})"


@with_blanks
def init(
    space: Any,
    *,
    key: Array,
    capacity: int,
    strategy: Strategy | None = None,
    maximize: bool | tuple[bool, ...] = False,
    num_objectives: int = 1,
    num_constraints: int = 0,
    aux_like: Any = None,
    has_gradient: bool = False,
    has_cost: bool = False,
) -> State:
    """An empty state with room for `capacity` trials.

    `maximize` is one flag, or one for each objective. `aux_like` is like one trial's `aux`.
    The first gradient or cost told adds columns to the state; in a `scan` of your own, whose carry
    cannot grow, add them at the start by `has_gradient` or `has_cost`.

    >>> jbo.init(jbo.spaces.Box([0, 0], [1, 1]), key=jax.random.key(0), capacity=20)
    State(0 of 20 trials, BayesOpt)
    """
    space, capacity = unshared(as_space(space)), as_count(capacity, "capacity")
    space.check_precision()
    strategy = BayesOpt() if strategy is None else strategy
    check_type(strategy, Strategy, "strategy")
    strategy = strategy._checked(space)
    directions = _directions(maximize, as_count(num_objectives, "num_objectives"))
    num_constraints = as_count(num_constraints, "num_constraints", minimum=0)
    strategy, key = with_float_settings(unshared(strategy)), as_key(key)
    state = _first_state(space, strategy, key, aux_like, directions, num_constraints, capacity)
    if space._constraints is not None and is_concrete(state):
        raise_errors(~_has_points(state) * Fault.NOTHING_FEASIBLE)
    state = with_gradients(state) if has_gradient else state
    state = with_costs(state) if has_cost else state
    if jax.typeof(state.table.status).sharding.mesh.empty:
        with jax.ensure_compile_time_eval():  # so that `run`, even under jit, sees nothing pending
            status = jax.device_put(np.zeros(capacity, np.int32))
        state = state.replace(table=state.table.replace(status=status))
    # With the type that a step gives it in a `shard_map`, and the user's own space, not narrowed.
    return control.varying_like(state, lambda: (key, space, strategy)).replace(space=space)


@program()
def _has_points(state: State) -> Any:
    return limited_region(state, None, state.keys[1])._limits.exists  # type: ignore[union-attr]


def _directions(maximize: Any, count: int) -> tuple[bool, ...]:
    flags = tuple(maximize) if isinstance(maximize, tuple | list) else (maximize,) * count
    if len(flags) != count or not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise ValueError(
            f"maximize must be True, False or one of them for each of the num_objectives={count}, "
            f"not {maximize!r}{f': pass num_objectives={len(flags)}' * (len(flags) > count)}"
        )
    return tuple(map(bool, flags))


@program(4, 5, 6)
def _first_state(
    space: Space,
    strategy: Strategy,
    key: Array,
    aux_like: Any,
    maximize: tuple[bool, ...],
    num_constraints: int,
    capacity: int,
) -> State:
    state = State(
        space=space,
        strategy=strategy,
        maximize=maximize,
        keys=jax.random.split(key, 3),
        table=empty_table(space, capacity, len(maximize), num_constraints, aux_like),
        num_trials=jnp.zeros((), np.int32),
        memory=None,
        faults=jnp.zeros((), np.int32),
    )
    return state.replace(memory=first_memory(state))


def first_memory(state: State) -> Any:
    memory = state.strategy.init(context_of(state))
    return jax.tree.map(lambda x: jnp.array(x, jnp.result_type(x)), memory)  # no weak types


def with_gradients(state: State) -> State:
    """The state with room for gradients. Its fits start afresh, since they gain a coordinate."""
    if state.table.gradient is not None or state.space.levels.all():
        return state
    table, memory = _gradient_columns(state)
    columns = {"gradient": table.gradient, "gradient_mask": table.gradient_mask}
    return state.replace(table=state.table.replace(**columns), memory=memory)


@program()
def _gradient_columns(state: State) -> tuple[Table, Any]:
    table = _with_blank_gradients(state.table)
    return table, fresh_fits(state.replace(table=table))


def with_costs(state: State) -> State:
    if state.table.cost is not None:
        return state
    return state.replace(table=state.table.replace(cost=_untold(state.table.status)))


@program()
def _untold(status: Array) -> Array:
    return jnp.full_like(status, -1, float)


def costs_of(state: State) -> Array:
    """Each finished trial's (capacity,): as it was told, or else its level, or else 1."""
    table, i = state.table, state.space.fidelity
    usual = jnp.ones(()) if i is None else table.x[state.space.names[i]].astype(float)
    cost = usual if table.cost is None else jnp.where(table.cost >= 0, table.cost, usual)
    return jnp.where((table.status == Status.DONE) | (table.status == Status.FAILED), cost, 0)


def points_at_top(state: State) -> Any:
    """The trials' points, with any `Fidelity` at its upper level."""
    if (i := state.space.fidelity) is None:
        return state.table.x
    x, name = state.table.x, state.space.names[i]
    return x | {name: jnp.full_like(x[name], state.space.parameter(i).value_at(jnp.ones(())))}


def with_outside(state: State) -> State:
    """The state with room for trials outside its space. Its default model loses the dome."""
    if state.table.outside is not None:
        return state
    state = state.replace(table=state.table.replace(outside=state.table.status < 0))
    return state.replace(memory=fresh_fits(state))


@program()
def fresh_fits(state: State) -> Any:
    """The memory, with each fit in it as it was at the start."""
    fresh = first_memory(state.replace(memory=None))
    return jax.tree.map(
        lambda old, new: new if is_memory(old) else old, state.memory, fresh, is_leaf=is_memory
    )


def _with_blank_gradients(table: Table) -> Table:
    shape = (*table.value.shape, table.unit.shape[1])
    return table.replace(gradient=jnp.zeros(shape), gradient_mask=jnp.zeros(shape, bool))


def empty_table(space: Space, rows: int, objectives: int, constraints: int, aux_like: Any) -> Table:
    aux_size = sum(jnp.size(leaf) for leaf in jax.tree.leaves(aux_like))
    width = 2 * space.dim + 2 * objectives + constraints + aux_size + 2
    check_size(rows * width, f"A capacity or budget of {rows}", "use a smaller one, or less aux")

    unit, code = jnp.full((rows, space.dim), 0.5, float), jnp.zeros(rows, np.int32)
    return Table(
        x=space.decode(unit, code),
        unit=unit,
        code=code - 1,
        status=jnp.zeros(rows, np.int32),
        value=jnp.zeros((rows, objectives)),
        constraints=jnp.zeros((rows, constraints)),
        noise_variance=jnp.zeros((rows, objectives)),
        aux=jax.tree.map(lambda leaf: jnp.zeros((rows, *leaf.shape), leaf.dtype), aux_like),
    )


@with_blanks
def resize(state: State, capacity: int) -> State:
    """The same state with room for `capacity` trials, which must hold those that it has.

    >>> state = jbo.init(jbo.spaces.Box([0], [1]), key=jax.random.key(0), capacity=20)
    >>> jbo.resize(state, 40).capacity
    40
    """
    check_state(state)
    capacity = as_count(capacity, "capacity")
    if is_concrete(state.num_trials) and state.num_trials > capacity:
        raise ValueError(f"a capacity of {capacity} cannot hold {state.num_trials} trials")
    return _resize(state, capacity).replace(space=state.space)


@program(1)
def _resize(state: State, capacity: int) -> State:
    table, old = emptied(state, capacity).table, state.table
    resized = flagged(state, Fault.FULL, state.num_trials > capacity).replace(
        table=with_rows_of(table, old), num_trials=jnp.minimum(state.num_trials, capacity)
    )
    return resized.replace(memory=with_rows_of(first_memory(resized), state.memory))


def emptied(state: State, capacity: int) -> State:
    """The state with a blank table of `capacity` rows, and no memory."""
    old = state.table
    widths, aux_like = (old.value.shape[1], old.constraints.shape[1]), take(old.aux, 0)
    table = empty_table(state.space, capacity, *widths, aux_like)
    table = table if old.gradient is None else _with_blank_gradients(table)
    x = jax.tree.map(lambda blank, column: blank.astype(column.dtype), table.x, old.x)
    outside = None if old.outside is None else jnp.zeros(capacity, bool)
    cost = None if old.cost is None else _untold(table.status)
    return state.replace(table=table.replace(x=x, outside=outside, cost=cost), memory=None)


def located(state: State) -> State:
    """The state with its rows' coordinates and codes worked out from their points."""
    table, used = state.table, state.table.status != Status.EMPTY
    unit = jnp.where(used[:, None], unit_of(state.space, table.x, table.outside), table.unit)
    code = table.code if state.space.has_rows else region_of(state)._identify(unit, table.outside)
    return state.replace(table=table.replace(unit=unit, code=jnp.where(used, code, -1)))


def unit_of(space: Space, x: Any, outside: Array | None) -> Array:
    if outside is None:
        return space.encode(x)
    far = jnp.clip(space.locate(x), -_FARTHEST, _FARTHEST)
    return jnp.where(outside[:, None], far, space.encode(x))


def with_rows_of(blank: Any, old: Any) -> Any:
    """`old`, a table or a memory, at the capacity of `blank`."""

    def copied(new: Array, old: Array) -> Array:
        return old if new.shape == old.shape else new.at[: len(old)].set(old[: len(new)])

    return jax.tree.map(copied, blank, old)


def flagged(state: State, fault: int, happened: Array) -> State:
    return state.replace(faults=state.faults | (jnp.any(happened) * np.int32(fault)))


def raise_on_faults(state: State) -> State:
    raise_errors(state.faults)
    return state


def reported(state: State) -> State:
    """Raise the state's errors; give its warning, once."""
    if not is_unreported(raise_on_faults(state).faults):
        return state
    if is_debugging_nans():
        first = np.argwhere(np.asarray(state.faults) & Fault.UNREPORTED)[0]
        one = take(state, tuple(first)) if len(first) else state
        sizes, fresh = Sizes.exactly(one.capacity, 0), one.replace(memory=first_memory(one))
        step = partial(one.strategy.propose, context_of(fresh, 1, sizes))
        raise_at_first_nan(step, f"{not_finite(one.strategy)}. {ADVICE}")
    warn_of_broken(state.strategy)
    return state.replace(faults=state.faults & ~np.int32(Fault.UNREPORTED))


def check_state(state: State) -> None:
    check_type(state, State, "state")
    raise_on_faults(state)
    if state.num_trials.ndim:
        raise ValueError(f"state is a stack of shape {state.num_trials.shape}: use jax.vmap")


def objective_of(state: State, objective: int) -> int:
    if as_count(objective, "objective", minimum=0) >= len(state.maximize):
        raise ValueError(f"objective must be under {len(state.maximize)}, not {objective}")
    return objective
