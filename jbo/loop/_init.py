"""How a state is made, and given more rows or columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import control
from jbo._core.checks import as_count, as_key, check_size, check_type, is_concrete
from jbo._core.compilation import program
from jbo._core.modes import with_blanks
from jbo._core.pytree import unshared, with_float_settings
from jbo.algorithms._bayes import BayesOpt
from jbo.learning._learner import is_memory
from jbo.loop._context import context_of, region_of
from jbo.loop._state import Fault, State, check_state, raise_errors
from jbo.rows._columns import COLUMNS, Held, Schema
from jbo.rows._names import Names, directions_in
from jbo.rows._rows import OUTSIDE, Rows
from jbo.spaces._constraints import as_it_stands
from jbo.spaces._constructors import as_space
from jbo.spaces._space import Space
from jbo.strategies import Strategy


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
    objectives: Any = None,
    constraints: Any = None,
    aux_like: Any = None,
    has_gradient: bool = False,
    has_cost: bool = False,
    columns: Iterable[str] = (),
) -> State:
    """An empty state with room for `capacity` trials.

    `maximize` is one flag, or one for each objective. `aux_like` is like one trial's `aux`.
    In place of that and the counts, `objectives={name: "min" or "max"}` and `constraints=[name]`
    give names, by which outcomes are then told and exported.
    The first gradient or cost told adds columns to the state; in a `scan` of your own, whose carry
    cannot grow, add them at the start by `has_gradient` or `has_cost`, or by name in `columns`.

    >>> jbo.init(jbo.spaces.Box([0, 0], [1, 1]), key=jax.random.key(0), capacity=20)
    State(0 of 20 trials, BayesOpt)
    """
    space, capacity = unshared(as_space(space)), as_count(capacity, "capacity")
    space.check_precision()
    space = as_it_stands(space)
    strategy = BayesOpt() if strategy is None else strategy
    check_type(strategy, Strategy, "strategy")
    strategy = strategy.checked_for(space)
    titles = Names.of(objectives, constraints, space.names)
    if isinstance(objectives, Mapping):
        if maximize is not False:
            raise ValueError("objectives gives the directions: leave out maximize")
        maximize = directions_in(objectives)
    num_objectives = _count(objectives, num_objectives, 1, "objectives")
    num_constraints = _count(constraints, num_constraints, 0, "constraints")
    directions = _directions(maximize, as_count(num_objectives, "num_objectives"))
    num_constraints = as_count(num_constraints, "num_constraints", minimum=0)
    strategy, key = with_float_settings(unshared(strategy)), as_key(key)
    names = frozenset([*columns, *["gradient"] * has_gradient, *["cost"] * has_cost])
    if isinstance(columns, str) or not names <= COLUMNS.keys():
        raise ValueError(f"columns must be a list of some of {list(COLUMNS)}, not {columns!r:.80}")
    shapes = directions, num_constraints, capacity, optional_among(names), titles
    state = _first_state(space, strategy, key, aux_like, *shapes)
    if space.constraints is not None and is_concrete(state):
        raise_errors(~_has_points(state) * Fault.NOTHING_FEASIBLE)
    if jax.typeof(state.rows.status).sharding.mesh.empty:
        with jax.ensure_compile_time_eval():  # so that `run`, even under jit, sees nothing pending
            status = jax.device_put(np.zeros(capacity, np.int32))
        state = state.replace(rows=state.rows.replace(status=status))
    # With the type that a step gives it in a `shard_map`, and the user's own space, not narrowed.
    return control.varying_like(state, lambda: (key, space, strategy)).replace(space=space)


@program()
def _has_points(state: State) -> Any:
    return region_of(state).has_points


def _count(names: Any, count: int, usual: int, kind: str) -> int:
    if names is not None and count not in (usual, len(names)):
        raise ValueError(f"there are {len(names)} {kind}, but num_{kind}={count}: leave it out")
    return count if names is None else len(names)


def _directions(maximize: Any, count: int) -> tuple[bool, ...]:
    flags = tuple(maximize) if isinstance(maximize, tuple | list) else (maximize,) * count
    if len(flags) != count or not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise ValueError(
            f"maximize must be True, False or one of them for each of the num_objectives={count}, "
            f"not {maximize!r}{f': pass num_objectives={len(flags)}' * (len(flags) > count)}"
        )
    return tuple(map(bool, flags))


@program(4, 5, 6, 7, 8)
def _first_state(
    space: Space,
    strategy: Strategy,
    key: Array,
    aux_like: Any,
    maximize: tuple[bool, ...],
    num_constraints: int,
    capacity: int,
    columns: frozenset[str],
    names: Names,
) -> State:
    state = State(
        space=space,
        strategy=strategy,
        maximize=maximize,
        names=names,
        keys=jax.random.split(key, 3),
        rows=empty_rows(Schema(space, len(maximize), num_constraints, aux_like), capacity, columns),
        num_trials=jnp.zeros((), np.int32),
        memory=None,
        faults=jnp.zeros((), np.int32),
    )
    return state.replace(memory=first_memory(state))


def blank_row(schema: Schema, names: Iterable[str]) -> Held:
    """Of the columns that every state has, and of those named."""
    columns = (column for column in COLUMNS.values() if column.is_required or column.name in names)
    return {name: blank for column in columns for name, blank in column.blank(schema).items()}


def empty_rows(schema: Schema, capacity: int, columns: Iterable[str]) -> Rows:
    space, blank = schema.space, blank_row(schema, columns)
    width = 2 * space.dim + 2 + sum(leaf.size for leaf in jax.tree.leaves(blank))
    what = f"A capacity or budget of {capacity}"
    check_size(capacity * width, what, "use a smaller one, or less aux")
    unit, code = jnp.full((capacity, space.dim), 0.5, float), jnp.zeros(capacity, np.int32)
    return Rows(
        x=space.decode(unit, code),
        unit=unit,
        code=code - 1,
        status=jnp.zeros(capacity, np.int32),
        told=jax.tree.map(lambda row: jnp.broadcast_to(row, (capacity, *row.shape)), blank),
        outside=jnp.zeros(capacity, bool) if OUTSIDE in columns else None,
    )


def first_memory(state: State) -> Any:
    memory = state.strategy.init(context_of(state.replace(memory=None)))
    return jax.tree.map(lambda x: jnp.array(x, jnp.result_type(x)), memory)  # no weak types


@program(1)
def fitting_memory(state: State, afresh: bool) -> Any:
    """Its memory at its capacity; `afresh`, with each fit in it as it was at the start."""

    def kept(old: Any, new: Any) -> Any:
        return new if afresh and is_memory(old) else with_rows_of(new, old)

    return jax.tree.map(kept, state.memory, first_memory(state), is_leaf=is_memory)


def with_rows_of(blank: Any, old: Any) -> Any:
    """`old`, some rows or a memory, at the capacity of `blank`."""

    def copied(new: Array, old: Array) -> Array:
        if new.shape == old.shape:
            return old
        return new.astype(old.dtype).at[: len(old)].set(old[: len(new)])

    return jax.tree.map(copied, blank, old)


def with_columns(state: State, names: Iterable[str]) -> State:
    if not (new := optional_among(names) - state.rows.columns.keys()):
        return state
    rows, memory = _widened(state, frozenset(new))
    return state.replace(rows=rows, memory=memory)


def optional_among(names: Iterable[str]) -> frozenset[str]:
    return frozenset(names) & {OUTSIDE, *(k for k, c in COLUMNS.items() if not c.is_required)}


@program(1)
def _widened(state: State, names: frozenset[str]) -> tuple[Rows, Any]:
    old = state.rows
    rows = empty_rows(state.schema, state.capacity, {*names, *old.columns})
    rows = rows.with_columns(rows.columns | old.columns).replace(unit=old.unit, code=old.code)
    afresh = modelled_in(rows) != modelled_in(old)
    return rows, fitting_memory(state.replace(rows=rows), True) if afresh else state.memory


def modelled_in(rows: Rows) -> set[str]:
    """What a fit's form depends on. With a trial outside the space, the default has no dome."""
    return rows.columns.keys() & {OUTSIDE, *(k for k, c in COLUMNS.items() if c.is_modelled)}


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
    rows = with_rows_of(empty_rows(state.schema, capacity, state.rows.columns), state.rows)
    state = state.flagged(Fault.FULL, state.num_trials > capacity)
    state = state.replace(rows=rows, num_trials=jnp.minimum(state.num_trials, capacity))
    return state.replace(memory=fitting_memory(state, False))
