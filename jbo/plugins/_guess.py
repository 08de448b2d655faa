"""What a person knows of where the best point lies."""

import numbers
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_float, as_setting, is_concrete
from jbo._core.pytree import Pytree, static
from jbo.spaces._labels import Labels
from jbo.spaces._limits import fixing, placed
from jbo.spaces._reading import entries_of, one_label
from jbo.spaces._space import Space
from jbo.strategies import Context, Proposal
from jbo.strategies._plugin import Plugin, Weight

_WIDTH, _TRUST = 0.2, 3.0  # more trust gains nothing from a good guess, and loses by a bad one
_SAME_POINT = 1e-3


class Guess(Plugin):
    """A `point` to try first and to keep near: `{name: value}` for some parameters, or an array.

    After n trials the acquisition is multiplied by `π(x)^(3 / n)`, where
    `π(x) = Πₖ 1 / (1 + ((xₖ - guessₖ) / 0.2)²)` over the guessed inputs (Hvarfner and others 2022,
    "πBO: augmenting acquisition functions with user beliefs for Bayesian optimization").
    `BayesOpt(guess=)` is short for this.

    >>> strategy = jbo.BayesOpt(plugins=[jbo.plugins.Guess({"rate": 3e-4})])
    """

    point: Any

    num_initial: ClassVar[int] = 5

    def __post_init__(self) -> None:
        self._set(point=as_guess(self.point))

    def checked_for(self, space: Space) -> Self:
        point = self.point
        if isinstance(point, dict) and (any(space.layout.prefixes) or any(space.layout.shapes)):
            given = {k: plain(v) if isinstance(v, Label) else v for k, v in point.items()}
            point = as_guess(dict(entries_of(space, given, "guess").values()))
        if point is not None and is_concrete(point, space):
            with jax.ensure_compile_time_eval():  # so that it raises inside a sweep too
                _values(point, space)
        return self.replace(point=point)

    def init(self, context: Context, memory: Any) -> Any:
        return memory, jnp.asarray(True)

    def propose(self, context: Context, rest: Callable[[Context], Proposal]) -> Proposal:
        """The first point is the guess, if that is still due and has not been observed."""
        (memory, is_due), (unit, known) = context.memory, self._placed(context.region.space)
        found = rest(context.replace(memory=memory))
        used = jnp.arange(len(context.x)) < context.num_trials
        is_there = (known * jnp.abs(context.x - unit) < _SAME_POINT).all(axis=1)
        first = context.region.holding(jnp.where(known, unit, found.points[:1]), known)
        first = jnp.where(is_due & ~jnp.any(used & is_there), first, found.points[:1])
        memory = found.memory, jnp.zeros_like(is_due)
        return found.replace(points=found.points.at[:1].set(first), memory=memory)

    def weight(self, context: Context) -> Weight:
        space, (inputs, known) = context.region.space, self._placed(context.region.space)
        if space.levels.any():  # each by itself, since it may be inactive beside the others
            inputs = jnp.concatenate([space.parameter(i).embed(u) for i, u in enumerate(inputs)])

        def log_weight(x: Array, num_trials: Array) -> Array:
            gaps = np.repeat(known, space.widths) * (x - inputs)
            return -_TRUST / (num_trials + 1) * jnp.sum(jnp.log1p((gaps / _WIDTH) ** 2), axis=-1)

        return log_weight

    def _placed(self, space: Space) -> tuple[Array, np.ndarray]:
        """Its coordinates (d,), and which of them it has."""
        found = {i: unit for i, (unit, _) in placed(space, _values(self.point, space)).items()}
        unit = jnp.clip(jnp.array([found.get(i, 0.5) for i in range(space.dim)], float), 0, 1)
        return unit, np.isin(np.arange(space.dim), list(found))


class Label(Pytree):
    """A guessed value that is no number."""

    label: Labels = static()

    def __repr__(self) -> str:
        return repr(self.label.values[0])


def as_guess(guess: Any) -> Any:
    """A dict of numbers and `Label`s, or a whole point of an array."""
    if guess is None:
        return None
    if not hasattr(guess, "keys"):
        if (point := as_float(guess, "guess")).ndim == 0:
            raise ValueError(f"guess must be a dict, or one point (d,), not {guess!r:.80}")
        return as_setting(point, "guess", signed=True)

    def held(name: Any, value: Any) -> Any:
        is_array = isinstance(value, Array | np.ndarray) and value.dtype.kind in "fiu"
        if isinstance(value, bool) or not (is_array or isinstance(value, numbers.Real)):
            return value if isinstance(value, Label) else Label(Labels([value]))
        return as_setting(value, f"guess[{name!r}]", signed=True)

    return {name: held(name, value) for name, value in guess.items()} or None


def plain(value: Any) -> Any:
    return value.label.values[0] if isinstance(value, Label) else np.asarray(value).item()


def _values(guess: Any, space: Space) -> dict[int, Array]:
    """By coordinate, as a trace holds them."""
    if not isinstance(guess, dict):
        if not space.layout.is_array or guess.shape != space.layout.shapes[0]:
            raise ValueError(f"guess must be a dict, or a point, of {list(space.names)}")
        guess = dict(zip(space.names, guess.ravel(), strict=True))
    cells, choices = {}, space.labelled
    for name, value in guess.items():
        if (i := space.coordinate(name, "guess")) == space.level:
            raise ValueError(f"guess has the {space.parameter(i)} {name!r}, which is not searched")
        if name not in choices:
            cells[name] = plain(value) if isinstance(value, Label) else value
        elif is_concrete(value):
            label = one_label(plain(value))
            cells[name] = jnp.asarray(choices[name].indices(label, f"guess[{name!r}]"))
        else:  # a number among labels
            known = [c if type(c) in (int, float) else np.inf for c in choices[name].choices]
            cells[name] = jnp.argmin(jnp.abs(jnp.array(known, float) - value))
    return fixing(space, cells, "guess").fixed  # type: ignore[union-attr]
