"""What a strategy is, what it sees, and the simplest one."""

import abc
from typing import Any, Self

from jax import Array

from jbo._core.pytree import Pytree, static
from jbo.spaces._domain import Domain

_ROW_FIELDS = ("x", "gains", "constraints", "noise_variance", "done", "failed", "pending")


class Plan(Pytree):
    """Which variants of a step are compiled. The smallest that fits the state is run."""

    rows: tuple[int, ...] = static()  # of the table that are read; 0 is a step with no model
    pending: tuple[int, ...] = static()  # points in flight that are allowed for


class Context(Pytree, kw_only=True):
    """What a strategy is given. Row i is trial i, and points are in the unit cube."""

    key: Array
    """A new one at each step."""
    count: int = static()
    """How many points to propose."""
    memory: Any
    """What the last `Proposal` held, or what `init` returned."""
    num_trials: Array
    """How many rows are in use."""
    x: Array
    """(rows, d), one coordinate a parameter."""
    gains: Array
    """(rows, objectives): the values, signed so that higher is better; 0 unless `done`."""
    constraints: Array
    """(rows, constraints), met at <= 0."""
    noise_variance: Array
    """(rows, objectives), as told with the values."""
    done: Array
    """(rows,): the trials that have a finite result."""
    failed: Array
    """(rows,): those whose result was not finite."""
    pending: Array
    """(rows,): those that await a result."""
    _signs: Array
    _design_key: Array
    _design_index: Array
    _domain: Domain
    _plan: Plan

    def random_points(self, key: Array, count: int) -> Array:
        """Uniform points (count, d). A finite space's are untried."""
        return self._domain.random(key, count)

    def _first(self, rows: int) -> Self:
        return self._rows(slice(rows))

    def _rows(self, index: Any) -> Self:
        domain = self._domain.replace(
            codes=self._domain.codes[index], tried=self._domain.tried[index]
        )
        return self.replace(_domain=domain, **{f: getattr(self, f)[index] for f in _ROW_FIELDS})

    def _feasible(self) -> Array:
        return self.done & (self.constraints <= 0).all(axis=1)

    def _embed(self, unit: Array) -> Array:
        return self._domain.space.embed(unit)


class Proposal(Pytree):
    """Unit `points` (count, d), the `memory` for the next step, and perhaps their `scores`."""

    points: Array
    memory: Any = None
    scores: Array | None = None
    _broken: Any = False  # whether the model behind them was not finite


class Strategy(Pytree):
    """A subclass gives `propose`, and `init` if it keeps a memory, whose shapes must not change.

    In a finite space the loop moves each point to the nearest untried one.

    >>> class Hop(jbo.strategies.Strategy):
    ...     radius: float = 0.1
    ...     def propose(self, context):
    ...         best = context.x[jnp.argmax(jnp.where(context.done, context.gains[:, 0], -jnp.inf))]
    ...         step = self.radius * jax.random.normal(context.key, (context.count, len(best)))
    ...         return jbo.strategies.Proposal(jnp.clip(best + step, 0, 1))
    """

    def init(self, context: Context) -> Any:
        """The first memory."""
        return None

    @abc.abstractmethod
    def propose(self, context: Context) -> Proposal:
        """The next `context.count` points."""

    def _skips_model(self, num_live: int, num_done: int) -> bool:
        """Whether the host can be sure that the next step needs no model."""
        return False


class RandomSearch(Strategy):
    """Independent uniform points: the baseline to beat.

    >>> space, key = jbo.spaces.Box([0.0], [1.0]), jax.random.key(0)
    >>> result = jbo.minimize(jnp.sum, space, key=key, budget=200, strategy=jbo.RandomSearch())
    >>> bool(result.value < 0.1)
    True
    """

    def propose(self, context: Context) -> Proposal:
        return Proposal(context.random_points(context.key, context.count))
