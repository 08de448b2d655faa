"""The nine problems behind the headline figures. No optimum is at the centre."""

import math

from benchmarks.problems.problem import Problem


def branin(u, xp):
    a, b = 15 * u[0] - 5, 15 * u[1]
    valley = b - 5.1 / (4 * math.pi**2) * a**2 + 5 / math.pi * a - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * xp.cos(a) + 10


def goldstein_price(u, xp):
    a, b = 4 * u[0] - 2, 4 * u[1] - 2
    p = 19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2
    q = 18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2
    return (1 + (a + b + 1) ** 2 * p) * (30 + (2 * a - 3 * b) ** 2 * q)


def rosenbrock(u, xp):
    x = 15 * u - 5
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2)


def ackley(u, xp):
    x = 15 * u - 5
    bowl = -20 * xp.exp(-0.2 * xp.sqrt(xp.mean(x**2)))
    return bowl - xp.exp(xp.mean(xp.cos(2 * math.pi * x))) + 20 + math.e


def levy(u, xp):
    w = 1 + (15 * u - 10 - 1) / 4
    body = (w[:-1] - 1) ** 2 * (1 + 10 * xp.sin(math.pi * w[:-1] + 1) ** 2)
    tail = (w[-1] - 1) ** 2 * (1 + xp.sin(2 * math.pi * w[-1]) ** 2)
    return xp.sin(math.pi * w[0]) ** 2 + xp.sum(body) + tail


def terraces(u, xp):
    """A bowl cut into flat steps, as an accuracy on a small test set is."""
    step = xp.round(12 * xp.cumsum(u - xp.asarray([0.3, 0.65, 0.4, 0.8])))
    return xp.sum(xp.asarray([1.0, 3.0, 10.0, 30.0]) * step**2) + 0.01 * xp.abs(u[0] - 0.3)


_DEPTH = [1.0, 1.2, 3.0, 3.2]
_WIDTH = [
    [10, 3, 17, 3.5, 1.7, 8],
    [0.05, 10, 17, 0.1, 8, 14],
    [3, 3.5, 1.7, 10, 17, 8],
    [17, 8, 0.05, 10, 0.1, 14],
]
_CENTRE = [
    [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886],
    [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991],
    [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650],
    [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381],
]


def hartmann6(u, xp):
    """Reads the first six coordinates; any others are inert."""
    distance = xp.sum(xp.asarray(_WIDTH) * (u[:6] - xp.asarray(_CENTRE)) ** 2, axis=1)
    return -xp.sum(xp.asarray(_DEPTH) * xp.exp(-distance))


YARDSTICK = {
    "branin": Problem(branin, 2, 40, 0.39788735772973816),
    "goldstein_price": Problem(goldstein_price, 2, 40, 3.0),
    "rosenbrock4": Problem(rosenbrock, 4, 60, 0.0),
    "terraces4": Problem(terraces, 4, 50, 0.0),
    "ackley5": Problem(ackley, 5, 60, 0.0),
    "hartmann6": Problem(hartmann6, 6, 60, -3.322368011415515),
    "hartmann6_noisy": Problem(hartmann6, 6, 60, -3.322368011415515, noise=0.1),
    "levy10": Problem(levy, 10, 80, 0.0),
    "hartmann6_in_30": Problem(hartmann6, 30, 80, -3.322368011415515),
}
