"""What a user may ask of points: their labels, what applies at them, and the model's inputs."""

import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import is_concrete
from jbo._core.compilation import jit
from jbo._core.modes import unchecked, with_blanks
from jbo._core.special import nan_unless
from jbo.spaces._constructors import as_space
from jbo.spaces._judging import refuse_values
from jbo.spaces._reading import read
from jbo.spaces._space import Space


def labels(space: Any, x: Any) -> Any:
    """Points with their choices as the user wrote them: plain values, or lists for many points.

    >>> space = {"activation": jbo.spaces.Categorical(["relu", "gelu"])}
    >>> jbo.labels(space, {"activation": jnp.array([1, 0])})
    {'activation': ['gelu', 'relu']}
    """

    def mapped(parameter: Any, values: np.ndarray) -> Any:
        if getattr(parameter, "shape", ()):
            return values
        return [mapped(parameter, v) for v in values] if values.ndim else parameter.label(values)

    space = as_space(space)
    given = space.layout.by_name(x)
    parts = {name: mapped(p, np.array(given[name])) for name, p in space.parameters.items()}
    return space.layout.arranged(space.tree, parts)


@with_blanks
def active(space: Any, x: Any) -> dict[Any, Any]:
    """Whether each parameter applies at one point, or at each of many: its `when` is met.

    The answers are JAX arrays under a trace, and otherwise plain booleans or NumPy arrays.
    A nested parameter goes by its whole name, as in `"layer.w"`.

    >>> space = {
    ...     "optimizer": jbo.spaces.Categorical(["sgd", "adam"]),
    ...     "momentum": jbo.spaces.Real(0, 1, when={"optimizer": "sgd"}),
    ... }
    >>> jbo.active(space, {"optimizer": "adam"})
    {'momentum': False, 'optimizer': True}
    """
    space = as_space(space)
    mask: Any = space.active(space.conform(read(space, x)))
    mask = np.asarray(mask) if is_concrete(mask) else mask
    columns = {name: mask[..., span[0]] for name, span in space.layout.groups.items()}
    return {k: v if v.ndim or not is_concrete(v) else bool(v) for k, v in columns.items()}


@unchecked
def encode(space: Any, x: Any) -> Array:
    """Points as the model sees them, (..., D): each range scaled to [0, 1], categories one-hot.

    A real value may lie beyond its range. A choice that the space lacks is refused.

    >>> space = {"rate": jbo.spaces.Real(0, 4), "loss": jbo.spaces.Categorical(["l1", "l2", "max"])}
    >>> jbo.spaces.encode(space, {"rate": 1.0, "loss": "l2"}).shape
    (4,)
    """
    space = as_space(space)
    inputs, unknown = _inputs(space, x := read(space, x))
    refuse_values(space, x, unknown)
    return inputs


def columns(space: Any) -> dict[Any, tuple[int, ...]]:
    """Each parameter's columns in `encode`'s answer. A `Box`'s are called x0, x1 and so on.

    >>> space = {"rate": jbo.spaces.Real(0, 4), "loss": jbo.spaces.Categorical(["l1", "l2", "max"])}
    >>> jbo.spaces.columns(space)
    {'loss': (0, 1, 2), 'rate': (3,)}
    """
    space = as_space(space)
    starts = list(itertools.accumulate(space.widths, initial=0))
    groups = space.layout.groups.items()
    return {name: tuple(range(starts[span.start], starts[span.stop])) for name, span in groups}


@jit()
def _inputs(space: Space, x: Any) -> tuple[Array, Array]:
    """A model extrapolates along a real range, but knows nothing of a choice that is not there."""
    if not space.levels.any():
        return space.embed(space.encode(x)), jnp.zeros(space.dim, bool)
    x = space.conform(x)
    unknown = space.beyond_ranges(x) & (space.levels > 0)
    return nan_unless(~unknown.any(axis=-1, keepdims=True), space.embed(space.encode(x))), unknown
