"""What a state has found."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core import pareto
from jbo._core.checks import as_array, as_float, check_type, is_concrete, require_finite
from jbo._core.compilation import program
from jbo._core.devices import cpu
from jbo._core.modes import with_blanks
from jbo._core.pytree import Pytree, take
from jbo.loop._faults import reported
from jbo.loop._history import History
from jbo.loop._state import Fault, State
from jbo.rows._columns import COLUMNS
from jbo.rows._names import in_order
from jbo.rows._rows import blanked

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
        """The volume between the feasible front and `reference`: (m,), or a dict by name."""
        on_front, value = self.history.pareto, self.history.value
        if on_front is not None and hasattr(reference, "keys"):
            reference, _ = in_order(reference, self.state.names, "objectives", value.shape[-1], ())
            require_finite(reference, "reference")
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
    history = found.history.replace(_choices=state.space.labelled)
    return found.replace(history=history, state=reported(state))


def contenders_in(state: State) -> Array:
    """The trials that may be the best."""
    return state.space.contenders(state.rows.x, state.rows.feasible)


@program()
def _result(state: State) -> Result:
    if state.num_trials.ndim:
        return jax.vmap(_result)(state)
    rows, space, feasible, signs = state.rows, state.space, contenders_in(state), state.signs
    gains, found = (
        jnp.where(feasible[:, None], signs * rows.told["value"], -jnp.inf),
        feasible.any(),
    )
    ok, shown = state.faults == 0, {name: c.shown(rows, space) for name, c in COLUMNS.items()}
    history = History(
        **{name: shown.pop(name) for name, column in COLUMNS.items() if column.is_required},
        others={name: column for name, column in shown.items() if column is not None},
        id=jnp.arange(state.capacity, dtype=np.int32),
        x=rows.x,
        status=rows.status,
        index=rows.code if space.has_rows else None,
        outside=rows.outside,
        active=space.active(rows.x) if space.conditions else None,
        _choices={},
        _layout=space.layout,
        _names=state.names,
    )
    if len(signs) > 1:
        history = history.replace(pareto=pareto.non_dominated(gains))
        return Result(found=found, ok=ok, history=history, state=None, _best=None)  # type: ignore[arg-type]
    row, record = jnp.argmax(gains[:, 0]), lax.cummax(gains[:, 0])
    # So that a curve which is returned by itself cannot pass for a sound one.
    is_sound = state.faults & np.int32(Fault.BAD_PROPOSAL | Fault.NOTHING_FEASIBLE) == 0
    best_so_far = jnp.where((record > -jnp.inf) & is_sound, signs[0] * record, jnp.nan)
    best = {
        "x": blanked(take(rows.x, row), found),
        "value": best_so_far[-1],
        "best_so_far": best_so_far,
        "index": None if history.index is None else jnp.where(found, history.index[row], -1),
    }
    return Result(found=found, ok=ok, history=history, state=None, _best=best)  # type: ignore[arg-type]
