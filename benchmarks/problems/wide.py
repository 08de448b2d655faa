"""The kinds of problem on which the defaults are chosen, so as not to overfit the yardstick."""

import functools
import math

import numpy as np

from benchmarks.problems.problem import Problem
from benchmarks.problems.yardstick import ackley, branin, levy


@functools.cache
def _frame(dim, seed, rotate):
    rng = np.random.default_rng([dim, seed])
    centre = rng.uniform(0.15, 0.85, dim)
    return centre, np.linalg.qr(rng.standard_normal((dim, dim)))[0] if rotate else np.eye(dim)


def centred(u, xp, seed, *, rotate=False):
    """Coordinates whose origin is a random inner point of the cube."""
    centre, basis = map(xp.asarray, _frame(len(u), seed, rotate))
    return basis @ (u - centre)


def gp_draw(dim, lengthscale, smoothness):
    """A Matérn draw, by random Fourier features."""
    rng = np.random.default_rng(dim)
    spread = np.sqrt(smoothness / rng.gamma(smoothness, size=(256, 1)))
    frequency = rng.standard_normal((256, dim)) * spread / lengthscale
    phase, weight = rng.uniform(0, 2 * math.pi, 256), rng.standard_normal(256) / math.sqrt(128)
    return lambda u, xp: xp.asarray(weight) @ xp.cos(xp.asarray(frequency) @ u + xp.asarray(phase))


def ellipsoid(u, xp):
    return xp.sum(xp.logspace(0, 4, 6) * centred(u, xp, 0, rotate=True) ** 2)


def rastrigin(u, xp):
    x = 10 * centred(u, xp, 1)
    return xp.sum(x**2 + 10 - 10 * xp.cos(2 * math.pi * x))


def rippled_bowl(u, xp):
    x = 10 * centred(u, xp, 2, rotate=True)
    return xp.sum(x**2 * (1 + 0.6 * xp.sin(2 * x + 1)))


def styblinski_tang(u, xp):
    x = 10 * u - 5
    return xp.sum(x**4 - 16 * x**2 + 5 * x) / 2


def michalewicz(u, xp):
    x = math.pi * u
    return -xp.sum(xp.sin(x) * xp.sin(xp.arange(1, 5) * x**2 / math.pi) ** 20)


def beale(u, xp):
    a, b = 9 * u[0] - 4.5, 9 * u[1] - 4.5
    return (1.5 - a + a * b) ** 2 + (2.25 - a + a * b**2) ** 2 + (2.625 - a + a * b**3) ** 2


def cliff(u, xp):
    """A loss that explodes just beyond the best learning rate."""
    x = centred(u, xp, 3)
    return 0.2 + xp.sum(x**2) + 1e6 / (1 + xp.exp(-80 * (x[0] - 0.35)))


def saturating(u, xp):
    """An error rate that is at chance over most of the box."""
    return 1 - xp.exp(
        -xp.sum(xp.asarray([20.0, 10, 5, 3, 1]) * centred(u, xp, 4, rotate=True) ** 2)
    )


def steps(u, xp):
    return xp.sum(xp.logspace(0, 1, 6) * xp.round(10 * centred(u, xp, 5, rotate=True)) ** 2)


def rounded(u, xp):
    return xp.floor(60 * xp.sqrt(xp.sum(centred(u, xp, 6) ** 2))) / 60


def ridges(u, xp):
    return xp.sum(xp.asarray([1.0, 2, 4, 8, 16]) * xp.abs(centred(u, xp, 7, rotate=True)))


def on_boundary(u, xp):
    inner = xp.sum(centred(u, xp, 8)[:4] ** 2)
    return inner + xp.sum(xp.sin(u[4:6])) + xp.sum((1.2 - u[6:]) ** 2) - 0.08


def bowl(u, xp):
    return xp.sum(xp.linspace(1, 6, 8) * centred(u, xp, 9) ** 2)


WIDE = {
    "gp_rough3": Problem(gp_draw(3, 0.25, 1.5), 3, 50),
    "gp4": Problem(gp_draw(4, 0.3, 2.5), 4, 60),
    "gp8": Problem(gp_draw(8, 0.8, 2.5), 8, 70),
    "ellipsoid6": Problem(ellipsoid, 6, 60),
    "rastrigin5": Problem(rastrigin, 5, 60),
    "rippled_bowl12": Problem(rippled_bowl, 12, 80),
    "styblinski_tang5": Problem(styblinski_tang, 5, 60, -39.16616570377142 * 5),
    "michalewicz4": Problem(michalewicz, 4, 60, -3.6988571),
    "beale": Problem(beale, 2, 40),
    "cliff5": Problem(cliff, 5, 50, 0.2),
    "saturating5": Problem(saturating, 5, 50),
    "steps6": Problem(steps, 6, 60),
    "rounded3": Problem(rounded, 3, 30),
    "ridges5": Problem(ridges, 5, 60),
    "on_boundary8": Problem(on_boundary, 8, 50),
    "levy4_in_20": Problem(lambda u, xp: levy(u[:4], xp), 20, 70),
    "branin_noisy": Problem(branin, 2, 40, 0.39788735772973816, noise=2.0),
    "ackley4_noisy": Problem(ackley, 4, 60, noise=0.5),
    "bowl8_noisy": Problem(bowl, 8, 60, noise=0.2),
    "gp5_noisy": Problem(gp_draw(5, 0.5, 2.5), 5, 60, noise=0.2),
}
