"""Problems of 60 to 200 dimensions: few inputs active, all active, and a trajectory."""

import numpy as np

from benchmarks.problems.problem import Problem
from benchmarks.problems.yardstick import hartmann6, levy

_SHIFT = np.random.default_rng(0).uniform(-0.55, 0.15, 100)
_OBSTACLES = np.random.default_rng(1).uniform(0.1, 0.9, (15, 2))


def shifted_levy(u, xp):
    """Each coordinate has its own optimum, so that no diagonal search finds it."""
    return levy(u - xp.asarray(_SHIFT), xp)


def trajectory(u, xp):
    """Steer a point mass, by 30 planar thrusts, round obstacles to rest at (1, 1)."""
    thrust = 2 * u.reshape(30, 2) - 1
    velocity = 0.01 * xp.cumsum(thrust, axis=0)
    position = xp.cumsum(velocity, axis=0)
    gap = xp.sum((position[:, None] - xp.asarray(_OBSTACLES)) ** 2, axis=-1)
    collisions = xp.sum(xp.exp(-gap / (2 * 0.05**2)))
    miss = xp.sum(xp.abs(position[-1] - 1)) + 5 * xp.sum(xp.abs(velocity[-1]))
    return 10 * miss + 2 * collisions + 0.1 * xp.sum(thrust**2)


HIGH_DIMENSIONS = {
    "hartmann6_in_200": Problem(hartmann6, 200, 500, -3.322368011415515),
    "levy100": Problem(shifted_levy, 100, 500),
    "trajectory60": Problem(trajectory, 60, 500),
}
