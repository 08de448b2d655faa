"""The trials, as the columns that models are fitted to."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import as_array
from jbo._core.dataset import Dataset
from jbo._core.pytree import Pytree, static
from jbo._core.sizes import Sizes
from jbo.spaces._space import Space

OBJECTIVE, CONSTRAINT = "objective", "constraint"


class Output(Pytree):
    """One column. Several are stacked on a leading axis."""

    gains: Array
    noise_variance: Array
    told: Array
    mask: Array  # with an objective's failures, which count as its worst, to be avoided
    sign: Array
    is_constraint: Any
    gradient: Any  # (rows, D), along the model's inputs; or None
    gradient_mask: Any

    def data(self, x: Array, worst: Array) -> Dataset:
        gains = jnp.where(self.told, self.gains, worst)
        data = Dataset(x, gains, noise_variance=self.noise_variance)
        return data.replace(
            mask=self.mask, gradient=self.gradient, gradient_mask=self.gradient_mask
        )


def more_columns(table: Any, count: int) -> Any:
    """`table` (rows, columns, ...), if there is one, with blank columns after its own."""
    if table is None or not count:
        return table
    return jnp.pad(table, [(0, 0), (0, count), (0, 0)][: table.ndim])


class Observations(Pytree, kw_only=True):
    """A row for each trial, and a column for each output. `Context.observations` makes them."""

    x: Array
    """(rows, d), in the unit cube."""
    roles: tuple[str, ...] = static()
    """Of each column: "objective", "constraint", or a name given to `with_columns`."""
    gains: Array
    """(rows, columns), signed so that higher is better: a constraint is met at >= 0."""
    noise_variance: Array
    """(rows, columns), as told."""
    mask: Array
    """(rows, columns): which cells hold a result."""
    failed: Array
    """(rows,). A failure counts as the worst result of each objective."""
    gradients: Any = None
    """(rows, columns, d): those of the gains; `None` until one is told."""
    gradient_mask: Any = None
    """Which of their entries are known."""
    signs: Array
    key: Array
    space: Space
    sizes: Sizes
    plugins: Any  # the context's

    @property
    def done(self) -> Array:
        """(rows,): the trials that have a result for some objective."""
        objectives = self.mask[:, self.span(OBJECTIVE)]
        return objectives[:, 0] if objectives.shape[1] == 1 else objectives.any(axis=1)

    def with_columns(self, role: str, values: Any) -> Self:
        """With `values` (rows,) or (rows, k) too, where they are finite and the trial is done."""
        values, rows = as_array(values, f"the {role} column"), len(self.x)
        if role in (OBJECTIVE, CONSTRAINT, *self.roles):
            raise ValueError(f"the role {role!r} is taken: choose another name")
        if values.shape[:1] != (rows,) or values.ndim > 2:
            raise ValueError(f"{role} must have shape ({rows},) or ({rows}, k), not {values.shape}")
        values = values.reshape(rows, -1)
        mask, count = self.done[:, None] & jnp.isfinite(values), values.shape[1]
        return self.replace(
            roles=self.roles + (role,) * count,
            gains=jnp.hstack([self.gains, jnp.where(mask, values, 0)]),
            noise_variance=more_columns(self.noise_variance, count),
            gradients=more_columns(self.gradients, count),
            gradient_mask=more_columns(self.gradient_mask, count),
            mask=jnp.hstack([self.mask, mask]),
            signs=jnp.append(self.signs, jnp.ones(count)),
        )

    def index_of(self, role: str | None = None) -> Any:
        """Internal: the role's columns, or all. One has no axis, so that it compiles small."""
        span = slice(0, len(self.roles)) if role is None else self.span(role)
        return span if span.stop - span.start > 1 else span.start

    def span(self, role: str) -> slice:
        start = self.roles.index(role) if role in self.roles else 0
        return slice(start, start + self.roles.count(role))

    def with_rows(self, change: Any) -> Self:
        names = "x", "gains", "noise_variance", "mask", "failed", "gradients", "gradient_mask"
        return self.replace(**jax.tree.map(change, {name: getattr(self, name) for name in names}))

    def outputs(self, index: Any) -> Output:
        roles = jnp.asarray(np.array(self.roles)[:, None] == [OBJECTIVE, CONSTRAINT])[index]
        gains, noise, told = (a.T[index] for a in (self.gains, self.noise_variance, self.mask))
        mask = told | (self.failed & roles[..., :1])
        gradient = known = None
        if self.gradients is not None:
            owners = np.repeat(np.arange(self.space.dim), self.space.widths)
            both = self.gradients, self.gradient_mask & self.mask[..., None]
            gradient, known = (a.swapaxes(0, 1)[index][..., owners] for a in both)
        return Output(gains, noise, told, mask, self.signs[index], roles[..., 1], gradient, known)
