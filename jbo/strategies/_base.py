"""What a strategy is, what it sees, and the simplest one."""

import abc
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jbo._core.pytree import Pytree, static, take
from jbo._core.sizes import Sizes
from jbo._core.statistics import is_feasible
from jbo.learning import Learner, Models, Observations
from jbo.learning._observations import more_columns
from jbo.spaces import Region
from jbo.spaces._space import Space
from jbo.strategies._plugin import Plugin, Plugins

_ROWS = "x", "gains", "constraints", "noise_variance", "aux", "told", "done", "failed", "pending"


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
    aux: Any
    """Each trial's `Outcome.aux`, with a leading axis of rows; 0 until it is told."""
    told: dict[str, Any]
    """The rows of every other column that is in use, such as "cost", which is -1 if untold."""
    done: Array
    """(rows,): the trials that have a finite result."""
    measured: Array
    """(rows, objectives): of those trials, the gains that are known."""
    failed: Array
    """(rows,): those whose result was not finite."""
    pending: Array
    """(rows,): those that await a result."""
    region: Region
    """The whole space, less the points that have been tried."""
    plugins: Plugins
    """Those that take part in this step."""
    signs: Array
    design_key: Array
    index: Array  # of the first point, in the design
    sizes: Sizes
    inside: Any = None  # (rows,), once a result has been observed outside the space

    @property
    def gradients(self) -> Any:
        """(rows, objectives, d): those of the gains, in the unit cube; `None` until one is told."""
        return self.told.get("gradients")

    @property
    def gradient_mask(self) -> Any:
        """Which of their entries are known."""
        return self.told.get("gradient_mask")

    @property
    def feasible(self) -> Array:
        """(rows,): the trials that are done, lie in the space, and meet every constraint."""
        return is_feasible(
            self.constraints, self.done if self.inside is None else self.done & self.inside
        )

    @property
    def at_upper_level(self) -> Array:
        """(rows,): the trials at a `Fidelity`'s upper level; all, if none is to be chosen."""
        if not self.region.chooses_level:
            return jnp.ones(len(self.x), bool)
        return self.region.space.is_at_goal(self.x)

    @property
    def observations(self) -> Observations:
        """The objectives and the constraints, for a `Learner`."""
        gains, noise, signs = self.gains, self.noise_variance, self.signs
        mask = self.done[:, None] & self.measured if gains.shape[1] > 1 else self.done[:, None]
        if count := self.constraints.shape[1]:
            mask = jnp.hstack([mask, jnp.repeat(self.done[:, None], count, axis=1)])
            gains = jnp.hstack([gains, -self.constraints])
            noise = more_columns(noise, count)
            signs = jnp.append(signs, -jnp.ones(count))
        plain = Observations(
            x=self.x,
            roles=("objective",) * self.gains.shape[1] + ("constraint",) * count,
            gains=gains,
            noise_variance=noise,
            mask=mask,
            failed=self.failed,
            signs=signs,
            key=self.key,
            space=self.region.space if self.inside is None else self.region.space.opened(),
            sizes=self.sizes,
            plugins=self.plugins,
        )
        return self.plugins.observations(plain, self)

    def random_points(self, key: Array, count: int) -> Array:
        """Uniform points (count, d). A finite space's are untried."""
        return self.region.sample(key, count)

    def first(self, rows: int) -> Self:
        codes, tried = self.region.codes[:rows], self.region.tried[:rows]
        fields = take(
            {name: getattr(self, name) for name in (*_ROWS, "measured", "inside")}, slice(rows)
        )
        return self.replace(region=self.region.replace(codes=codes, tried=tried), **fields)


class Proposal(Pytree):
    """Unit `points` (count, d), the `memory` for the next step, and perhaps their `scores`.

    The loop warns unless `ok`. The `models` and the `region` that were used go to `run`'s `record`.
    """

    points: Array
    memory: Any = None
    scores: Array | None = None
    ok: Any = True
    models: Models | None = None
    region: Region | None = None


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

    def final_models(self, context: Context) -> Models:
        """Of every row, fitted to the end, for `surrogate` and `recommend`.

        As it stands, they are by the `Learner` of the models in its `Proposal`, or the default.
        """
        sizes = Sizes.exactly(len(context.x), 0).replace(records=True)
        if (used := self.propose(context.replace(sizes=sizes)).models) is None:
            return Learner().converged(context.observations)
        context = context.replace(plugins=used.observations.plugins)
        return used.learner.converged(context.observations)

    def checked_for(self, space: Space) -> Self:
        """Internal: refuse a space that a part cannot serve, before a trace hides the numbers."""

        def is_part(node: Any) -> bool:
            return node is not self and isinstance(node, Plugin | Strategy)

        return jax.tree.map(
            lambda n: n.checked_for(space) if is_part(n) else n, self, is_leaf=is_part
        )


class RandomSearch(Strategy):
    """Independent uniform points: the baseline to beat.

    >>> space, key = jbo.spaces.Box([0.0], [1.0]), jax.random.key(0)
    >>> result = jbo.minimize(jnp.sum, space, key=key, budget=200, strategy=jbo.RandomSearch())
    >>> bool(result.value < 0.1)
    True
    """

    def propose(self, context: Context) -> Proposal:
        return Proposal(context.random_points(context.key, context.count))
