"""What a state has found."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core import pareto
from jbo._core.checks import as_array, as_float, check_type, is_concrete
from jbo._core.compilation import program
from jbo._core.devices import cpu
from jbo._core.modes import with_blanks
from jbo._core.pytree import Pytree, take
from jbo._core.statistics import is_feasible
from jbo.loop._context import signs_of
from jbo.loop._gradients import as_told
from jbo.loop._records import History, Status, blanked
from jbo.loop._state import State, costs_of, reported
from jbo.spaces._conditional import Conditional
from jbo.spaces._named import labelled

_MAX_HYPERVOLUME_WORK = 10**10


class Result(Pytree, kw_only=True):
    """The best feasible observation, `x` and its `value`, with the `history` and the `state`.

    With a `Fidelity`, only the trials at the highest level reached count.
    If there is none, `found` is false and `value` is NaN. `best_so_far` (capacity,) is NaN until
    the first. With a pool or a table, `index` is the best row. With several objectives there is no
    single best, so these raise: read `history.pareto`, or `hypervolume`. `ok` is false if the model
    was ever not finite, or if under a trace something went wrong that would have raised.

    `history` has a row for each place in the state: `id`, `x`, `value`, `status`, `constraints`,
    `noise_variance`, `cost`, `aux`, and `index`, `pareto`, `gradient` or `outside` where they
    apply. `history.to_pandas()` makes a DataFrame of the rows in use. After `Study.report`,
    `history.curves` is a dict with each report's `trial`, `level`, `value` and `cost`.
    """

    found: Array
    ok: Array
    history: History
    state: State
    _best: dict[str, Any] | None

    def _single(self, name: str) -> Any:
        if self._best is None:
            raise ValueError(f"with several objectives there is no best {name}: use history.pareto")
        return self._best[name]

    @property
    def x(self) -> Any:
        return self._single("x")

    @property
    def value(self) -> Array:
        return self._single("value")

    @property
    def best_so_far(self) -> Array:
        return self._single("best_so_far")

    @property
    def index(self) -> Array | None:
        return self._single("index")

    @with_blanks
    def hypervolume(self, reference: Any) -> Array:
        """The volume between the feasible front and `reference` (m,), in the user's units."""
        on_front, value = self.history.pareto, self.history.value
        reference = as_float(reference, "reference")
        if on_front is None or reference.shape != value.shape[-1:]:
            count = len(self.state.maximize)
            raise ValueError(
                f"a hypervolume needs several objectives and a reference for each: "
                f"there are {count}, and reference has shape {reference.shape}"
            )
        rows, count = value.shape[-2:]
        if is_concrete(on_front):
            rows = int(np.sum(np.asarray(on_front), axis=-1).max(initial=0))
        if rows ** (count - 1) > _MAX_HYPERVOLUME_WORK:
            raise ValueError(
                f"a front of {rows} trials in {count} objectives is over the limit for a "
                "hypervolume: trials^(objectives - 1) <= 1e10, and a trace counts every trial"
            )
        problem = self.state.maximize, 1 << max(rows - 1, 0).bit_length()  # few sizes to compile
        if not (isinstance(value, np.ndarray) and is_concrete(reference)):
            return _hypervolume(value, on_front, as_array(reference, "reference"), *problem)
        with jax.enable_x64(True), jax.default_device(cpu()):  # a Study's values
            return np.asarray(_hypervolume(value.copy(), on_front, reference, *problem))[()]

    def __repr__(self) -> str:
        if self._best is None:
            return f"Result({self.history.pareto.sum(axis=-1)} trials on the Pareto front)"  # type: ignore[union-attr]
        return f"Result(value={self.value}, x={self.x})"


@program(3, 4)
def _hypervolume(
    value: Array, on_front: Array, reference: Array, maximize: tuple[bool, ...], size: int
) -> Array:
    if on_front.ndim > 1:
        return jax.vmap(lambda v, f: _hypervolume(v, f, reference, maximize, size))(value, on_front)
    signs = jnp.where(np.array(maximize), 1, -1).astype(float)
    gains = jnp.where(on_front[:, None], signs * value, -jnp.inf)[jnp.argsort(~on_front)[:size]]
    return pareto.hypervolume(jnp.vstack([gains, signs * reference]), signs * reference)


@with_blanks
def result(state: State) -> Result:
    """What `state` has found. A stack of states, as from `vmap`, gives a stack of results.

    >>> state = jbo.init(jbo.spaces.Box([0], [1]), key=jax.random.key(0), capacity=3)
    >>> jbo.result(jbo.observe(state, [0.5, 0.25, 1.0], [2.0, 1.0, 4.0])).best_so_far.tolist()
    [2.0, 1.0, 1.0]
    """
    check_type(state, State, "state")
    found = _result(state)
    # The compiled function may have been traced with other objects that print the same.
    history = found.history.replace(_choices=labelled(state.space))
    return found.replace(history=history, state=reported(state))


def feasible_rows(state: State) -> Array:
    """With a fidelity, only those at the highest level that any of them has."""
    table, space = state.table, state.space
    feasible = is_feasible(table.constraints, table.status == Status.DONE, table.outside)
    if space.fidelity is None:
        return feasible
    level = table.x[space.names[space.fidelity]]
    return feasible & (level == jnp.max(level, initial=0, where=feasible))


def _active(space: Conditional, x: Any) -> dict[str, Array]:
    return dict(zip(space.names, space.active(x).T, strict=True))


@program()
def _result(state: State) -> Result:
    if state.num_trials.ndim:
        return jax.vmap(_result)(state)
    table, space, feasible, signs = state.table, state.space, feasible_rows(state), signs_of(state)
    gains, found = jnp.where(feasible[:, None], signs * table.value, -jnp.inf), feasible.any()
    ok, told = state.faults == 0, (table.status == Status.DONE) | (table.status == Status.FAILED)
    objectives = 0 if len(signs) == 1 else slice(None)
    history = History(
        id=jnp.arange(state.capacity, dtype=np.int32),
        x=table.x,
        value=blanked(table.value[:, objectives], told),
        status=table.status,
        constraints=blanked(table.constraints, told),
        noise_variance=table.noise_variance[:, objectives],
        aux=blanked(table.aux, told),
        index=table.code if space.has_rows else None,
        gradient=None if table.gradient is None else as_told(space, table),
        outside=table.outside,
        _cost=None if table.cost is None and space.fidelity is None else costs_of(state),
        _active=_active(space, table.x) if isinstance(space, Conditional) else None,
        _choices={},
        _columns=getattr(space, "columns", None),
    )
    if len(signs) > 1:
        history = history.replace(pareto=pareto.non_dominated(gains))
        return Result(found=found, ok=ok, history=history, state=None, _best=None)  # type: ignore[arg-type]
    row, record = jnp.argmax(gains[:, 0]), lax.cummax(gains[:, 0])
    best_so_far = jnp.where(record > -jnp.inf, signs[0] * record, jnp.nan)
    best = {
        "x": blanked(take(table.x, row), found),
        "value": best_so_far[-1],
        "best_so_far": best_so_far,
        "index": None if history.index is None else jnp.where(found, history.index[row], -1),
    }
    return Result(found=found, ok=ok, history=history, state=None, _best=best)  # type: ignore[arg-type]
