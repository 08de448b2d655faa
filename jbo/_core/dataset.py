"""Regression data."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbo._core.checks import (
    Columns,
    as_array,
    as_float,
    as_points,
    column_names,
    float_dtype,
    is_concrete,
    numpy_for,
    require,
    require_finite,
)
from jbo._core.modes import with_blanks
from jbo._core.pytree import Pytree, static, take
from jbo._core.special import nan_unless
from jbo._core.tables import aligned, has_index


class Dataset(Pytree):
    """Inputs `x` (n, d) and values `y` (n,), where n may be 0.

    Rows where `mask` (n,) is false are ignored, whatever they hold. `noise_variance`, a scalar or
    (n,), adds to the model's. Later tables are matched to a DataFrame's `columns` by name.
    `gradient` (n, d) holds observed derivatives of y, and NaN where one is not known. A model
    is given 0 there, and a `gradient_mask` of the known ones.

    >>> jbo.Dataset([0, 1, 2], [0.5, 0.1, float("nan")], mask=[True, True, False]).x.shape
    (3, 1)
    """

    x: Array
    y: Array
    mask: Array
    noise_variance: Array
    columns: Columns = static()
    gradient: Any = None
    gradient_mask: Any = None

    @with_blanks
    def __init__(
        self, x: Any, y: Any, *, mask: Any = None, noise_variance: Any = None, gradient: Any = None
    ) -> None:
        index = x.index if has_index(x) else None
        mask, noise_variance, gradient = (
            aligned(part, index, name)
            for name, part in [
                ("mask", mask),
                ("noise_variance", noise_variance),
                ("gradient", gradient),
            ]
        )
        columns, exact = column_names(x), {"x": as_float(x, "x")}
        exact["y"] = as_float(aligned(y, index, "y"), "y")
        x = as_array(exact["x"], "x")
        x = x[:, None] if x.ndim == 1 else x
        if x.ndim != 2 or x.shape[1] == 0:
            raise ValueError(f"x must have shape (n, d), not {x.shape}")
        y = _column(exact["y"], "y", x)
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
        for name, values in exact.items():
            _check_rounding(values, name, mask)
        require(lambda v, m: v[m] >= 0, noise, mask, otherwise="noise_variance is negative")
        fields = {"x": x, "y": y, "mask": mask, "noise_variance": noise}
        self._set(**{name: jnp.asarray(value) for name, value in fields.items()}, columns=columns)
        gradient = None if gradient is None else _gradient(gradient, x, columns, mask)
        self._set(gradient=gradient, gradient_mask=None)

    @property
    def width(self) -> int:
        """Internal: how many readings a point has room for: its value, and any derivatives."""
        return 1 if self.gradient is None else 1 + self.x.shape[1]

    @property
    def num_readings(self) -> Array:
        """Internal: how many of those (n,) count."""
        return self.mask if self.gradient is None else self.mask + self.known_gradient.sum(axis=1)

    def widened(self) -> Self:
        """Internal: with room for derivatives, of which none is known."""
        unknown = jnp.zeros(self.x.shape, bool)
        return self.replace(gradient=jnp.zeros_like(self.x), gradient_mask=unknown)

    def warped(self, y: Array, log_slope: Array) -> Self:
        """Internal: through a warp, which stretches noise and derivatives by its slope."""
        told = jnp.sign(self.noise_variance)  # the logarithm of none would spoil a derivative
        noise = jnp.exp(jnp.log(self.noise_variance + (1 - told)) + 2 * told * log_slope) * told
        data = self.replace(y=jnp.where(self.mask, y, 0), noise_variance=noise)
        if self.gradient is None:
            return data
        slopes = jnp.exp(log_slope)[:, None] * self.gradient
        return data.replace(gradient=jnp.where(self.gradient_mask, slopes, 0))

    @property
    def known_gradient(self) -> Any:
        """Internal: the entries of `gradient` that count."""
        if self.gradient is None:
            return None
        told = ~jnp.isnan(self.gradient) if self.gradient_mask is None else self.gradient_mask
        return self.mask[:, None] & told

    def cleaned(self) -> Self:
        """Internal: with harmless masked rows, before their NaNs can get into a gradient."""
        noise = jnp.where(self.mask, self.noise_variance, 0)
        known = self.known_gradient
        return self.replace(
            gradient=None if known is None else jnp.where(known, self.gradient, 0),
            gradient_mask=known,
            x=jnp.where(self.mask[:, None], self.x, self._filler()),
            y=jnp.where(self.mask, self.y, 0),
            noise_variance=nan_unless(noise >= 0, noise),
            columns=None,
        )

    def _filler(self) -> Any:
        """A point at which the model is defined, as a user's kernel may not be at 0."""
        if not len(self.x):
            return 0
        first = lax.stop_gradient(take(self.x, jnp.argmax(self.mask)))
        return jnp.where(self.mask.any(), first, 1)

    def signed_by(self, sign: Array) -> Self:
        gradient = None if self.gradient is None else sign * self.gradient
        return self.replace(y=sign * self.y, gradient=gradient)


def _check_rounding(values: Any, name: str, mask: Any) -> None:
    """Refuse columns whose offset leaves too few digits for how they vary, alone or together."""
    if not isinstance(values, np.ndarray) or not is_concrete(mask) or np.sum(mask) < 2:
        return
    table = values.reshape(len(values), -1)
    table = table if np.all(mask) else table[np.asarray(mask)]
    least, greatest = table.min(axis=0), table.max(axis=0)
    step = np.finfo(float_dtype()).eps * np.maximum(-least, greatest)
    is_coarse = (step > 1e-5) & (least < greatest) & (greatest - least < 1e4 * step)
    if not is_coarse.any():
        return
    table = table[:, is_coarse]
    errors = (table.astype(float_dtype()) - table) / (greatest - least)[is_coarse]
    table = (table - table.mean(axis=0)) / (greatest - least)[is_coarse]
    _, spreads, directions = np.linalg.svd(table, full_matrices=False)
    noise = np.linalg.norm(errors @ directions.T, axis=0)
    if np.any((spreads > 1e-9 * spreads[0]) & (noise > 0.03 * spreads)):
        raise ValueError(
            f"{name} varies too little beside its offset for {float_dtype()} precision: "
            "subtract the offset first, or enable x64"
        )


def _gradient(values: Any, x: Array, columns: Columns, mask: Any) -> Array:
    if columns is not None and hasattr(values, "keys"):
        values = as_points(values, len(columns), columns)
    values = as_array(values, "gradient")
    values = values[:, None] if values.ndim == 1 else values
    if values.shape != x.shape:
        raise ValueError(f"gradient must have the shape of x, {x.shape}, not {values.shape}")
    require_finite(numpy_for(values).where(values != values, 0, values), "gradient", mask)
    return jnp.asarray(values)


def _column(values: Any, name: str, x: Array) -> Any:
    values = as_array(values, name)
    if values.shape not in [(len(x),), (len(x), 1)]:
        raise ValueError(
            f"{name} must have shape ({len(x)},) to match x of shape {x.shape}, not {values.shape}"
        )
    return values.reshape(len(x))
