"""The loop itself: a scan over ask, evaluate, tell."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core import control
from jbo._core.checks import as_count, as_setting, is_concrete
from jbo._core.compilation import program
from jbo._core.modes import (
    is_debugging_nans,
    with_blanks,
)
from jbo._core.pytree import Pytree, as_pytree, select, take, unshared
from jbo._core.sizes import Sizes, smallest_fit
from jbo.learning import Learner, Models
from jbo.loop._ask_tell import Order, Trials, has_pending, propose
from jbo.loop._ask_tell import record as recorded
from jbo.loop._context import context_of
from jbo.loop._faults import settled
from jbo.loop._init import init, with_columns
from jbo.loop._objective import Objective
from jbo.loop._result import Result, result
from jbo.loop._state import State, check_state
from jbo.loop._surrogate import surrogate_of
from jbo.models._base import Predictor
from jbo.plugins._costs import CostBudget
from jbo.rows._outcome import Outcome, read_outcome
from jbo.spaces import Region
from jbo.spaces._constructors import as_space
from jbo.spaces._space import Space
from jbo.strategies import Strategy


class Step(Pytree, kw_only=True):
    """What `run` gives to `record`. A field that is not used costs nothing."""

    posterior: Predictor
    """The model behind the proposal, in the user's units, as from `jbo.surrogate`."""
    proposal: Trials
    acquisition_value: Array
    """(batch_size,); NaN where no acquisition chose the point."""
    outcome: Outcome
    models: Models
    """Those that the strategy used; if it gave none, the default's."""
    region: Region
    ok: Array
    """Whether the fit and the scores were finite."""


@with_blanks
def run(
    fn: Callable[..., Any],
    state: State,
    *,
    num_steps: int,
    batch_size: int = 1,
    args: tuple[Any, ...] = (),
    has_key: bool = False,
    record: Callable[[Step], Any] | None = None,
) -> tuple[State, Any]:
    """`num_steps` of `ask(state, batch_size)`, `fn` and `tell`, as one `lax.scan`.

    `fn(x, *args)`, or `fn(x, key, *args)` with `has_key`, takes one point and returns a value or
    an `Outcome`. `record` takes a step's `.posterior`, `.models`, `.region`, `.ok`, `.proposal`,
    `.acquisition_value` and `.outcome`; what it returns is stacked into the trace, or else `None`.

    >>> state = jbo.init(jbo.spaces.Box([0], [1]), key=jax.random.key(0), capacity=20)
    >>> state, trace = jbo.run(jnp.sum, state, num_steps=15, record=lambda step: step.proposal.x)
    >>> trace.shape
    (15, 1, 1)
    """
    check_state(state)
    num_steps = as_count(num_steps, "num_steps", minimum=0)
    batch_size, pending = as_count(batch_size, "batch_size"), has_pending(state)
    if pending is not None:
        _check_room(state, np.count_nonzero(np.asarray(state.rows.status)) + num_steps * batch_size)
    objective = Objective.of(fn, args, has_key)
    state = with_columns(state, objective.outcome_like(state.space).given)
    sizes = Sizes.up_to(state.capacity, pending=pending).replace(records=record is not None)
    return _run(objective, state, record and as_pytree(record), num_steps, batch_size, sizes)


def _run(
    objective: Objective,
    state: State,
    record: Any,
    num_steps: int,
    batch_size: int,
    sizes: Sizes,
    goes_on: Any = None,
) -> tuple[State, Any]:
    after, trace = _scan.search(
        *(objective, state, record, num_steps, batch_size, sizes, goes_on),
        # The effort is that of filling the state, so that a run in parts rounds as a whole one.
        calls=state.capacity / max(num_steps * batch_size, 1),
        is_dear=partial(objective.is_dear, state),
    )
    if is_debugging_nans() and is_concrete(after):
        objective.point_at_nan(after, int(state.num_trials))
    return settled(after, state), trace


def _check_room(state: State, needed: Any) -> None:
    if needed <= state.capacity:
        return
    points = jax.eval_shape(Space.listing, state.space)
    if points is None or len(points) > state.capacity:  # or else the space runs out first
        raise ValueError(f"{needed} trials exceed the capacity of {state.capacity}: use jbo.resize")


@with_blanks
def minimize(
    fn: Callable[..., Any],
    space: Any,
    *,
    key: Array,
    budget: int,
    strategy: Strategy | None = None,
    batch_size: int = 1,
    args: tuple[Any, ...] = (),
    has_key: bool = False,
    cost_budget: Any = None,
) -> Result:
    """Search `space` for the least value of `fn`, in `budget` evaluations: `init`, `run`, `result`.

    `fn` is as for `run`; what it returns sets the objectives and constraints, which dicts name
    and put in alphabetical order. A call with the same `fn` and shapes compiles nothing, so pass
    what varies through `args`.
    No step starts once the trials have cost `cost_budget`; the rows that are left stay empty.

    >>> def bowl(x):
    ...     return jnp.sum((x - 0.3) ** 2)
    >>> found = jbo.minimize(bowl, jbo.spaces.Box([0, 0], [1, 1]), key=jax.random.key(0), budget=30)
    >>> bool(found.value < 1e-3)
    True
    """
    objective = Objective.of(fn, args, has_key)
    whole = _whole_run(objective, space, key, budget, cost_budget, strategy, batch_size, False)
    return result(_run(objective, *whole)[0])


@with_blanks
def maximize(
    fn: Callable[..., Any],
    space: Any,
    *,
    key: Array,
    budget: int,
    strategy: Strategy | None = None,
    batch_size: int = 1,
    args: tuple[Any, ...] = (),
    has_key: bool = False,
    cost_budget: Any = None,
) -> Result:
    """As `minimize`, for the greatest value.

    >>> found = jbo.maximize(jnp.sum, jbo.spaces.Box([0], [1]), key=jax.random.key(0), budget=15)
    >>> found.x.tolist()
    [1.0]
    """
    objective = Objective.of(fn, args, has_key)
    whole = _whole_run(objective, space, key, budget, cost_budget, strategy, batch_size, True)
    return result(_run(objective, *whole)[0])


def _as_vectors(outcome: Outcome, names: dict[str, Any]) -> Outcome:
    return outcome.replace(**{k: jnp.stack(list(outcome.given[k].values())) for k in names})


def _whole_run(
    objective: Objective,
    space: Any,
    key: Array,
    budget: int,
    cost_budget: Any,
    strategy: Strategy | None,
    batch_size: int,
    maximize: bool,
) -> tuple[Any, ...]:
    """The arguments of a `_run` that fills a new state."""
    budget, batch_size = as_count(budget, "budget"), as_count(batch_size, "batch_size")
    if budget % batch_size:
        raise ValueError(f"budget={budget} must be a multiple of batch_size={batch_size}")
    goes_on = None if cost_budget is None else CostBudget(as_setting(cost_budget, "cost_budget"))
    space = unshared(as_space(space))
    space.check_precision()
    like = objective.outcome_like(space)
    names = {
        k: list(v) for k in ("value", "constraints") if isinstance(v := like.given.get(k), dict)
    }
    like = jax.eval_shape(partial(_as_vectors, names=names), like) if names else like
    if like.value.ndim > 1 or like.value.size == 0:
        raise ValueError(
            f"fn must return a scalar, or a vector of objectives, not shape {like.value.shape}"
        )
    state = init(
        space,
        key=key,
        capacity=budget,
        strategy=strategy,
        maximize=maximize,
        num_objectives=like.value.size,
        num_constraints=0 if like.constraints is None else like.constraints.size,
        aux_like=jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), like.aux),
        columns=list(like.given),
        objectives=names.get("value"),
        constraints=names.get("constraints"),
    )
    sizes = Sizes.up_to(budget, pending=False).replace(whole_run=True)
    return state, None, budget // batch_size, batch_size, sizes, goes_on


@program(3, 4, own=False)
def _scan(
    objective: Objective,
    state: State,
    record: Any,
    num_steps: int,
    batch_size: int,
    sizes: Sizes,
    goes_on: Any,
) -> tuple[State, Any]:
    def evaluate(x: Any, trial: Array) -> tuple[Outcome, Any]:
        outcome = objective(state.space, x, jax.random.fold_in(state.keys[2], trial))
        return outcome, read_outcome(outcome, state.schema, ())

    def step(before: State, _: None) -> tuple[State, Any]:
        asked, trials, proposal = propose(before, batch_size, sizes, Order())
        if batch_size == 1:  # a plain call, so that the objective's own branches stay branches
            outcome, held = evaluate(*take((trials.x, trials.id), 0))
        else:
            outcome, held = jax.vmap(evaluate)(trials.x, trials.id)
        told = recorded(asked, trials.id, held if batch_size == 1 else take(held, np.s_[:, 0]))
        if record is None:
            return told, None
        context, scores = context_of(before), proposal.scores
        models = proposal.models or Learner().converged(context.observations)
        return told, record(
            Step(
                posterior=surrogate_of(models, "objective"),
                proposal=trials,
                acquisition_value=jnp.full(batch_size, jnp.nan) if scores is None else scores,
                outcome=take(outcome, None) if batch_size == 1 else outcome,
                models=models,
                region=proposal.region or context.region,
                ok=jnp.asarray(proposal.ok),
            )
        )

    def step_if_due(before: State, _: None) -> tuple[State, None]:
        is_due = goes_on(before.rows, before.space)
        after = smallest_fit((0, 1), is_due, lambda n: step(before, None)[0] if n else before)
        return select(is_due, after, before), None  # another lane of a `vmap` may still be due

    return control.scan(step if goes_on is None else step_if_due, state, length=num_steps)
