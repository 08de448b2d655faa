"""Regression data."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import Columns, as_array, column_names, require, require_finite
from jbo._core.modes import with_blanks
from jbo._core.pytree import Pytree, static
from jbo._core.special import nan_unless


class Dataset(Pytree):
    """Inputs `x` (n, d) and values `y` (n,), where n may be 0.

    Rows where `mask` (n,) is false are ignored, whatever they hold. `noise_variance`, a scalar or
    (n,), adds to the model's. Later tables are matched to a DataFrame's `columns` by name.

    >>> jbo.Dataset([0, 1, 2], [0.5, 0.1, float("nan")], mask=[True, True, False]).x.shape
    (3, 1)
    """

    x: Array
    y: Array
    mask: Array
    noise_variance: Array
    columns: Columns = static()

    @with_blanks
    def __init__(self, x: Any, y: Any, *, mask: Any = None, noise_variance: Any = None) -> None:
        columns, x = column_names(x), as_array(x, "x")
        x = x[:, None] if x.ndim == 1 else x
        if x.ndim != 2 or x.shape[1] == 0:
            raise ValueError(f"x must have shape (n, d), not {x.shape}")
        y = _column(y, "y", x)
        if mask is None:
            mask = np.ones(len(x), bool)
        else:
            mask = _column(mask, "mask", x)
            require(lambda m: (m == 0) | (m == 1), mask, otherwise="mask must be true or false")
            mask = mask != 0
        noise = as_array(0.0 if noise_variance is None else noise_variance, "noise_variance")
        noise = _column(noise if noise.ndim else noise.repeat(len(x)), "noise_variance", x)

        for name, values in {"x": x, "y": y, "noise_variance": noise}.items():
            require_finite(values, name, mask)
        require(lambda v, m: v[m] >= 0, noise, mask, otherwise="noise_variance is negative")
        fields = {"x": x, "y": y, "mask": mask, "noise_variance": noise}
        self._set(**{name: jnp.asarray(value) for name, value in fields.items()}, columns=columns)

    def _cleaned(self) -> Self:
        """Masked rows as zeros, before arithmetic lets their NaNs into a gradient."""
        noise = jnp.where(self.mask, self.noise_variance, 0)
        return self.replace(
            x=jnp.where(self.mask[:, None], self.x, 0),
            y=jnp.where(self.mask, self.y, 0),
            noise_variance=nan_unless(noise >= 0, noise),
            columns=None,
        )


def _column(values: Any, name: str, x: Array) -> Any:
    values = as_array(values, name)
    if values.shape not in [(len(x),), (len(x), 1)]:
        raise ValueError(
            f"{name} must have shape ({len(x)},) to match x of shape {x.shape}, not {values.shape}"
        )
    return values.reshape(len(x))
