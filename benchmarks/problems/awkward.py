"""Objectives on the unit square that break optimisers. One compiled loop can run them all."""

import jax
import jax.numpy as jnp


def bowl(u):
    return jnp.sum((u - jnp.array([0.6, 0.3])) ** 2)


AWKWARD = {
    "clean": bowl,
    "huge": lambda u: 1e30 * bowl(u),
    "tiny": lambda u: 1e-25 * bowl(u),
    "offset": lambda u: 100 + bowl(u),
    "outlier": lambda u: jnp.where(u[0] > 0.85, 1e12, 0.2 + bowl(u)),
    "nan": lambda u: jnp.where(u[0] < 1 / 3, jnp.nan, bowl(u)),
    "minus infinity": lambda u: jnp.where(u[0] < 1 / 3, -jnp.inf, bowl(u)),
    "always fails": lambda u: jnp.nan * u[0],
    "constant": lambda u: 0.1 + 0 * u[0],
    "corner": jnp.sum,
}


@jax.jit
def awkward(x, kind, lower=0.0, width=1.0):
    """The objective numbered `kind`, on the square of this corner and side."""
    return jax.lax.switch(kind, list(AWKWARD.values()), (x - lower) / width)
