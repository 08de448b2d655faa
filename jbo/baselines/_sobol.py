"""Quasi-random search."""

from typing import ClassVar

import jax.numpy as jnp

from jbo import designs
from jbo.strategies import Context, Proposal, Strategy
from jbo.strategies._design import design_points
from jbo.strategies._plugin import Plugins


class Sobol(Strategy):
    """A scrambled Sobol sequence: `BayesOpt`'s initial design with the same key, continued.

    >>> space, key = jbo.spaces.Box([0.0], [1.0]), jax.random.key(0)
    >>> found = jbo.minimize(jnp.sum, space, key=key, budget=16, strategy=jbo.baselines.Sobol())
    >>> bool(found.value < 1 / 16)
    True
    """

    saved_as: ClassVar[str] = "Sobol search"  # since a design has its name

    def propose(self, context: Context) -> Proposal:
        context = context.replace(plugins=Plugins(), region=context.region.at_goal())
        points = design_points(context, designs.Sobol(), len(context.x), jnp.asarray(True))
        return Proposal(context.region.aimed(points))
