"""Problems with batches, noise, constraints and several objectives."""

import math
from dataclasses import replace

from benchmarks.problems.problem import Problem
from benchmarks.problems.yardstick import YARDSTICK, branin


def gramacy_limits(u, xp):
    wave = 1.5 - u[0] - 2 * u[1] - 0.5 * xp.sin(2 * math.pi * (u[0] ** 2 - 2 * u[1]))
    return xp.stack([wave, u[0] ** 2 + u[1] ** 2 - 1.5])


def vessel(u):
    """Shell and head thickness, radius and length. The thicknesses are continuous here."""
    return 10 * u[0], 10 * u[1], 10 + 40 * u[2], 150 + 50 * u[3]


def vessel_cost(u, xp):
    shell, head, radius, length = vessel(u)
    material = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    return material + shell**2 * (3.1661 * length + 19.84 * radius)


def vessel_limits(u, xp):
    shell, head, radius, length = vessel(u)
    volume = math.pi * radius**2 * (length + 4 / 3 * radius)
    return xp.stack(
        [0.0193 * radius - shell, 0.00954 * radius - head, 1296000 - volume, length - 240]
    )


def branin_currin(u, xp):
    a, b = u[0], xp.maximum(u[1], 1e-6)
    ratio = (2300 * a**3 + 1900 * a**2 + 2092 * a + 60) / (100 * a**3 + 500 * a**2 + 4 * a + 20)
    return xp.stack([branin(u, xp), (1 - xp.exp(-1 / (2 * b))) * ratio])


def dtlz2(u, xp):
    cos, sin = xp.cos(u[:2] * math.pi / 2), xp.sin(u[:2] * math.pi / 2)
    radius = 1 + xp.sum((u[2:] - 0.5) ** 2)
    return radius * xp.stack([cos[0] * cos[1], cos[0] * sin[1], sin[0]])


CAMPAIGNS = {
    "hartmann6_batch4": replace(YARDSTICK["hartmann6"], budget=72, batch_size=4),
    "hartmann6_noisy_batch4": replace(YARDSTICK["hartmann6_noisy"], budget=72, batch_size=4),
    "gramacy": Problem(lambda u, xp: u[0] + u[1], 2, 30, 0.599788, constraints=gramacy_limits),
    "pressure_vessel": Problem(vessel_cost, 4, 20, 5885.33, constraints=vessel_limits),
    "branin_currin": Problem(branin_currin, 2, 30, reference=(18.0, 6.0)),
    "dtlz2": Problem(dtlz2, 5, 30, reference=(1.1, 1.1, 1.1)),
}
