"""Ask, tell and cancel."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_count, is_concrete
from jbo._core.compilation import program
from jbo._core.modes import with_blanks
from jbo._core.pytree import Pytree
from jbo._core.sizes import Sizes
from jbo._core.tables import has_index
from jbo.loop._context import context_of, region_of
from jbo.loop._faults import settled
from jbo.loop._init import with_columns
from jbo.loop._state import Fault, State, check_state, fault_of
from jbo.plugins import Plugins
from jbo.rows._columns import Held, columns_in
from jbo.rows._outcome import is_done, names_after, read_outcome, unlabelled
from jbo.rows._rows import Status
from jbo.spaces._limits import Request, fixing
from jbo.spaces._reading import entries_of, shared_in
from jbo.strategies import Proposal


class Trials(Pytree):
    """Proposed points: `id` (n,), which is -1 where there was none to give, and `x` (n, ...).

    `index` (n,) is the row of a pool, and `None` in any other space.
    """

    id: Array
    x: Any
    index: Array | None


class Order(Pytree):
    """What one `ask` adds to the state."""

    request: Request | None = None
    plugins: Plugins = Plugins()
    index: Any = None  # of its first point, unless that is the next id


@with_blanks
def ask(state: State, n: int = 1, *, fixed: Any = None, shared: Any = ()) -> tuple[State, Trials]:
    """Propose `n` points, with `trials.id` (n,) and `trials.x` (n, ...), and mark them pending.

    They keep away from each other and from pending points. An id is -1, which `tell` ignores, if
    a finite space has no point left, or if under a trace the state has no room.
    `fixed={name: value}` sets what is given, not chosen; in a `Box` the names may be indices.
    The parameters named in `shared` are chosen with the first point, and the same for the others.

    >>> state = jbo.init(jbo.spaces.Box([0], [1]), key=jax.random.key(0), capacity=20)
    >>> state, trials = jbo.ask(state, 2)
    >>> trials.id.tolist(), trials.x.shape
    ([0, 1], (2, 1))
    """
    check_state(state)
    if (common := shared_in(state.space, shared)) and as_count(n, "n") > 1:
        state, first = ask(state, fixed=fixed)
        given = dict(entries_of(state.space, fixed or {}, "fixed").values())
        given = {k: v for k, v in given.items() if state.space.coordinate(k, "fixed") not in common}
        chosen = {state.space.names[i]: state.space.entry(first.x, i)[0] for i in common}
        state, rest = ask(state, n - 1, fixed=given | chosen)
        return state, jax.tree.map(lambda *parts: jnp.concatenate(parts), first, rest)
    sizes = Sizes.up_to(state.capacity, pending=has_pending(state))
    count, order = as_count(n, "n"), Order(fixing(state.space, fixed))
    after, trials, _ = propose.search(state, count, sizes, order, calls=asks_in(state, count))
    return settled(after, state), trials


@with_blanks
def tell(state: State, ids: Any, outcome: Any) -> State:
    """Record the results of the pending trials `ids` (n,): values (n,), or an `Outcome` of arrays.

    A trial that lacks some of several objectives may be told again, to fill those in.

    >>> state = jbo.init(jbo.spaces.Box([0], [1]), key=jax.random.key(0), capacity=20)
    >>> state, trials = jbo.ask(state, 2)
    >>> float(jbo.result(jbo.tell(state, trials.id, [0.5, 0.25])).value)
    0.25
    """
    check_state(state)
    ids, index = _as_ids(ids), ids.index if has_index(ids) else None
    state = state.replace(names=names_after(outcome, state.schema, bool(ids.shape)))
    outcome = unlabelled(outcome, state.schema, bool(ids.shape), index)
    held = read_outcome(outcome, state.schema, ids.shape)
    return settled(record(with_columns(state, held), ids.ravel(), held), state)


@with_blanks
def cancel(state: State, ids: Any) -> State:
    """Withdraw the pending trials `ids`. They teach nothing, and their points may come up again.

    >>> state = jbo.init(jbo.spaces.Box([0], [1]), key=jax.random.key(0), capacity=20)
    >>> state, trials = jbo.ask(state, 2)
    >>> jbo.Status(int(jbo.result(jbo.cancel(state, trials.id)).history.status[0]))
    <Status.CANCELLED: 4>
    """
    check_state(state)
    return settled(_cancel(state, _as_ids(ids).ravel()), state)


def has_pending(state: State) -> bool | None:
    status = state.rows.status
    return Status.PENDING in np.asarray(status) if is_concrete(status) else None


def asks_in(state: State, count: int) -> float:
    """That a compilation is taken to serve: enough for half of the state's rows."""
    return state.capacity / 2 / count


def _as_ids(ids: Any) -> Any:
    ids = np.asarray(ids) if is_concrete(ids) else jnp.asarray(ids)
    if ids.ndim > 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise TypeError(f"ids must be integers (n,), such as trials.id, not {ids!r:.80}")
    return (ids.clip(-2, 2**31 - 1) if ids.dtype == np.int64 else ids).astype(np.int32)


@program(1)
def propose(state: State, count: int, sizes: Sizes, order: Order) -> tuple[State, Trials, Proposal]:
    """`ask`, compiled for `sizes`, and what the strategy said."""
    region = region_of(state, order.request, order.index)
    context = order.plugins.joined(context_of(state, count, sizes, order.index))
    proposal = state.strategy.propose(context.replace(region=region))
    if proposal.points.shape != (count, state.space.dim):
        name, shape = type(state.strategy).__name__, (count, state.space.dim)
        raise ValueError(f"{name} proposed points of shape {proposal.points.shape}, not {shape}")
    state = state.flagged(Fault.NOTHING_FEASIBLE, region.has_points ^ True)
    state = state.flagged(Fault.BAD_PROPOSAL, ~((proposal.points >= 0) & (proposal.points <= 1)))
    state = state.flagged(Fault.BROKEN_MODEL | Fault.UNREPORTED, jnp.logical_not(proposal.ok))
    spare_key = jax.random.fold_in(context.key, 2**31 - 1)  # far from any that a strategy derives
    unit, code, found = region.claim(proposal.points.astype(float), spare_key)
    x = region.decode(unit, code)
    state = state.replace(memory=proposal.memory)
    state, ids = append(state, found, x=x, unit=state.space.encode(x), code=code)
    index = jnp.where(ids < 0, -1, code) if state.space.has_rows else None
    said = proposal if sizes.records else Proposal(proposal.points)
    return state, Trials(ids, x, index), said.replace(memory=None)


@program()
def record(state: State, ids: Array, held: Held) -> State:
    old = state.rows.told["value"]
    is_open: Any = None
    if old.shape[1] > 1:  # an objective that was not measured may be filled in
        before, is_open = old[ids], state.rows.done[ids] & jnp.isnan(old[ids]).any(axis=1)
        is_kept = is_open[:, None] & ~jnp.isnan(before)
        held = held | {"value": jnp.where(is_kept, before, held["value"])}
    done = is_done(held)
    for column in columns_in(state.rows.told):
        if column.name not in held:
            held = held | column.missing(state.schema)
        elif column.refusal:
            is_refused = (ids != -1) & column.is_refused(held, done)
            state, ids = state.flagged(fault_of(column), is_refused), jnp.where(is_refused, -1, ids)
    state, ids = _pending_only(state, ids, is_open)
    status = jnp.where(done, Status.DONE, Status.FAILED)
    return state.replace(rows=state.rows.written(ids, held, status=status))


@program()
def _cancel(state: State, ids: Array) -> State:
    state, ids = _pending_only(state, ids)
    return state.replace(rows=state.rows.written(ids, status=int(Status.CANCELLED)))


def append(state: State, wanted: Array, **fields: Any) -> tuple[State, Array]:
    """Add the `wanted` points as pending trials. The others, and any with no room, get id -1."""
    ids = state.num_trials + jnp.cumsum(wanted, dtype=np.int32) - 1
    state = state.flagged(Fault.FULL, wanted & (ids >= state.capacity))
    ids = jnp.where(wanted & (ids < state.capacity), ids, -1)
    rows = state.rows.written(ids, status=int(Status.PENDING), **fields)
    count = state.num_trials + jnp.sum(ids >= 0, dtype=np.int32)
    return state.replace(rows=rows, num_trials=count), ids


def _pending_only(state: State, ids: Array, is_open: Array | None = None) -> tuple[State, Array]:
    """Flag the ids that are neither pending nor -1, and turn them to -1."""
    known = (ids >= 0) & (ids < state.num_trials)
    pending = known & (state.rows.status[ids] == Status.PENDING)
    pending = pending if is_open is None else pending | (known & is_open)
    if len(ids) > 1:  # of a repeated id, only the first is still pending
        order = jnp.arange(len(ids))
        first = jnp.full(state.capacity, len(ids)).at[ids].min(jnp.where(known, order, len(ids)))
        pending &= first[ids] == order
    state = state.flagged(Fault.UNKNOWN_TRIAL, ~known & (ids != -1))
    return state.flagged(Fault.NOT_PENDING, known & ~pending), jnp.where(pending, ids, -1)
