"""What a `None` becomes in a loop. docs/default.md spells it in public parts, and says why."""

import math
from typing import Any

import numpy as np
from jax import Array

from jbo._core import statistics
from jbo._core.checks import float_dtype
from jbo._core.dataset import Dataset
from jbo._core.learned import Defaults, Learned
from jbo.priors import Hierarchical, Normal, near
from jbo.spaces import Box, Pool
from jbo.spaces._mixture import Part
from jbo.spaces._space import Space


def usual_lengthscale(space: Space) -> float:
    width = space.conditions.typical_count(space.levels) if space.conditions else sum(space.widths)
    return 0.3 * math.sqrt(width - np.sum(~space.searched))


def loop_defaults(
    data: Dataset, space: Space, sign: Array, varied: Array, keeps_units: bool
) -> Defaults:
    """For inputs in the unit cube, and gains that are standardised unless the warp keeps units."""

    def read_data() -> Dataset:
        if keeps_units:
            return data.replace(y=sign * data.y)
        centre, scale = statistics.centre_and_scale(data.y, data.mask)
        return data.replace(y=(data.y - centre) / scale)

    units: Any = keeps_units and statistics.centre_and_scale(sign * data.y, data.mask)
    centre, deviation = units or (0.0, 1.0)
    # On a grid the data say little of lengthscales, and a low mean would rule out untried choices.
    shared_std, own_std, mean_std = (0.2, 0.3, 0.05) if space.is_grid else (0.8, 0.5, 1.0)
    median, variance = usual_lengthscale(space), deviation**2
    lengthscale = Learned(
        np.ones(space.dim) * median,
        prior=Hierarchical(median, shared_std, own_std),
        bounds=(median * math.exp(-5), median * math.exp(6)),
    )
    prior, reach = Normal(centre, mean_std * deviation), 5 * deviation
    mean = Learned(centre, prior=prior, positive=False, bounds=(centre - reach, centre + reach))
    wide = space.searched & ~space.unordered & ((space.levels == 0) | (space.levels > 4))
    wide &= space.each(lambda p: not isinstance(p, Part))  # a mixture's are often best at 0
    wide &= not space.is_open  # a parabola would plunge at results beyond the bounds
    return Defaults(
        read_data=read_data,
        width=data.width,
        lengthscale=lengthscale.replace(_repeats=space.widths),
        variance=near(1.8 * variance, 1.15, 1e-3 * variance, 1e3 * variance),
        noise_variance=near(2e-3 * variance, 5.0, 1e-10 * variance, 3 * variance),
        mean=mean.replace(_unit=deviation),
        deviation=deviation,
        dimensionless=near(1.0, 1.0, 1e-2, 1e2),
        jitter=1e-6 if float_dtype() == np.float32 else 1e-9,
        better=sign * varied,
        wide=tuple(np.repeat(wide, space.widths).tolist()),
        extent=(space.tree.lower, space.tree.upper) if isinstance(space, Box | Pool) else (),
    )
