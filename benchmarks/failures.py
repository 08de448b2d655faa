"""Objectives that fail in a part of the space, or at random."""

import jax
import jax.numpy as jnp
import numpy as np

import jbo
from benchmarks.measuring import header, row
from benchmarks.problems.yardstick import YARDSTICK
from benchmarks.scoring import win_rate

FAILS = {
    "past a plane near the optimum": lambda u, best: jnp.mean(u - best) > 0.02,
    "past a plane that cuts it off": lambda u, best: u[0] + u[1] > best[0] + best[1] - 0.1,
    "far from it": lambda u, best: jnp.abs(u - best)[:2].sum() > 0.6,
    "one in five, at random": lambda u, best: jnp.sin(1e4 * u.sum()) > 0.81,
}
NAMES = "goldstein_price", "rosenbrock4", "ackley5", "levy10"


def failing(name, fails):
    problem = YARDSTICK[name]
    space = jbo.spaces.Box(np.zeros(problem.dim), np.ones(problem.dim))

    def f(u):
        return problem.f(u, jnp)

    best = jbo.minimize(f, space, key=jax.random.key(0), budget=100).x
    return jbo.problems.Problem(lambda u: jnp.where(fails(u, best), jnp.nan, f(u)), space)


def failures():
    """The win of `Failures` on the default, on problems that its constants were not chosen on."""
    strategies = {"plugin": jbo.BayesOpt(plugins=[jbo.plugins.Failures()]), "": jbo.BayesOpt()}
    given = {(kind, name): failing(name, FAILS[kind]) for kind in FAILS for name in NAMES}
    final = jbo.benchmark(given, strategies, budget=60, seeds=32).value[..., -1]
    wins = np.reshape([win_rate(*pair) for pair in final], (len(FAILS), -1))
    header("Fails", *NAMES, "Mean")
    for kind, some in zip(FAILS, wins, strict=True):
        row(kind, *(f"{win:.2f}" for win in (*some, some.mean())))
