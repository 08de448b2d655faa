"""Problems with constraints, mixed inputs, a fidelity, or inputs that do nothing."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_count, as_key, check_type
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree
from jbo.problems import _functions
from jbo.problems._problem import Problem, random_place
from jbo.rows._outcome import Outcome
from jbo.spaces import Box, Categorical, Integer, Real
from jbo.spaces._fidelity import RealFidelity

_LOWEST_LEVEL = 0.05


def gramacy() -> Problem:
    """`x₁ + x₂` on the unit square, under two constraints (Gramacy and others 2016)."""
    return Problem(_gramacy, Box([0, 0], 1), 0.599788052, np.array([0.19512269, 0.40466537]))


def _gramacy(x: Array) -> Outcome:
    a, b = x
    wavy = 1.5 - a - 2 * b - 0.5 * jnp.sin(2 * math.pi * (a**2 - 2 * b))
    return Outcome(a + b, constraints=jnp.stack([wavy, a**2 + b**2 - 1.5]))


def constrained_hartmann6() -> Problem:
    """Hartmann-6, under the constraint `‖x‖ <= 1` (Letham and others 2019)."""
    whole = _functions.hartmann6()
    return Problem(_in_the_ball, whole.space, whole.minimum, whole.minimizer)


def _in_the_ball(x: Array) -> Outcome:
    return Outcome(_functions.hartmann6_value(x), constraints=jnp.linalg.norm(x, keepdims=True) - 1)


def pressure_vessel() -> Problem:
    """A tank's cost, under three constraints (Coello Coello and Mezura Montes 2002).

    Its two thicknesses are integers, in sixteenths of an inch.
    """
    plate = Integer(1, 160)
    space = {"shell": plate, "head": plate, "radius": Real(10, 50), "length": Real(150, 200)}
    at = {"shell": 13, "head": 7, "radius": 42.09844559, "length": 176.636596}
    return Problem(_pressure_vessel, space, 6059.714335, at)


def _pressure_vessel(x: dict[str, Array]) -> Outcome:
    shell, head, r, length = x["shell"] / 16, x["head"] / 16, x["radius"], x["length"]
    material = 0.6224 * shell * r * length + 1.7781 * head * r**2
    welding = shell**2 * (3.1661 * length + 19.84 * r)
    volume = math.pi * r**2 * (length + 4 / 3 * r)
    limits = jnp.array([0.0193 * r - shell, 0.00954 * r - head, 1296000 - volume])
    return Outcome(material + welding, constraints=limits)


class _MixedAckley(Pytree):
    best: dict[str, Any]

    def __call__(self, x: dict[str, Array]) -> Array:
        return _functions.ackley_value(jnp.hstack([x[k] - at for k, at in self.best.items()]))


@unchecked
def ackley_mixed(switches: int = 10, *, key: Array) -> Problem:
    """Ackley's function around a random point, in some on-off inputs and three reals."""
    names = [f"switch{i}" for i in range(as_count(switches, "switches"))]
    first, second = jax.random.split(as_key(key))
    settings = jax.random.randint(first, (len(names),), 0, 2)
    best = dict(zip(names, settings, strict=True)) | {"reals": random_place(second, 3)}
    space = {name: Categorical([0, 1]) for name in names} | {"reals": Real(0, 1, shape=(3,))}
    return Problem(_MixedAckley(best), space, 0, best)


def _with_levels(function: Callable[[Any], Array], whole: Problem) -> Problem:
    reals = Real(whole.space.lower, whole.space.upper, shape=(whole.space.dim,))
    space = {"x": reals, "level": RealFidelity(_LOWEST_LEVEL, 1.0)}
    return Problem(function, space, whole.minimum, {"x": whole.minimizer, "level": 1.0})


def augmented_branin() -> Problem:
    """Branin's function of `x`, whose valley bends as the `level`, a `Fidelity`, falls from 1."""
    return _with_levels(_augmented_branin, _functions.branin())


def _augmented_branin(point: dict[str, Array]) -> Array:
    return _functions.branin_value(point["x"], 0.1 * (1 - point["level"]))


def augmented_hartmann6() -> Problem:
    """Hartmann-6 of `x`, one of whose wells fills in as the `level`, a `Fidelity`, falls from 1."""
    return _with_levels(_augmented_hartmann6, _functions.hartmann6())


def _augmented_hartmann6(point: dict[str, Array]) -> Array:
    wells = _functions.hartmann6_wells(point["x"])
    return 0.1 * (1 - point["level"]) * wells[0] - jnp.sum(wells)


class _Embedded(Pytree):
    function: Callable[[Array], Any]
    columns: Any

    def __call__(self, x: Array) -> Any:
        return self.function(x[self.columns])


@unchecked
def embedded(problem: Problem, dim: int, *, key: Array | None = None) -> Problem:
    """A `problem` on a `Box`, hidden among `dim` inputs: the first ones, or with a `key`, any.

    The others lie in [0, 1], and do nothing.

    >>> jbo.problems.embedded(jbo.problems.branin(), 20).space.dim
    20
    """
    check_type(problem, Problem, "problem")
    check_type(box := problem.space, Box, "the problem's space")
    dim = as_count(dim, "dim", minimum=box.dim)
    columns = (jnp.arange(dim) if key is None else jax.random.permutation(as_key(key), dim))[
        : box.dim
    ]

    def among(own: Any, others: float) -> Any:
        return None if own is None else jnp.full(dim, others).at[columns].set(jnp.asarray(own))

    return problem.replace(
        function=_Embedded(problem.function, columns),
        space=Box(among(box.lower, 0.0), among(box.upper, 1.0)),
        minimizer=among(problem.minimizer, 0.5),
    )
