"""The compiled loop with a fidelity, and with costs, beside the same default without them."""

import warnings
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np

import jbo
from benchmarks import records
from benchmarks.measuring import header, row
from benchmarks.problems.levels import HELPFUL, LOWEST, MAX_TRIALS, MISLEADING
from benchmarks.runs import best_values
from benchmarks.scoring import win_rate

SEEDS = np.arange(100, 132)  # the default was chosen on the first 24
BOTORCH_SEEDS = {"Augmented Branin": 1}  # a run takes over half an hour


def space_of(problem):
    return {f"x{i}": jbo.spaces.Real(0, 1) for i in range(problem.dim)}


def regret_at(problem, x):
    unit = jnp.stack([x[f"x{i}"] for i in range(problem.dim)])
    return problem.regret(unit, x.get("level", 1.0))


def single(problem):
    """The best regret (seeds, evaluations) without the lower levels."""
    plain = jbo.problems.Problem(partial(regret_at, problem), space_of(problem))
    return best_values(plain, problem.budget, SEEDS)


@cache
def multi(problem):
    """The best regret at the upper level (seeds, whole costs), and the share spent below it."""

    def run(seed):
        space = space_of(problem) | {"level": jbo.spaces.Fidelity(LOWEST, 1.0)}
        limits = {"budget": MAX_TRIALS, "cost_budget": problem.budget}
        history = jbo.minimize(
            partial(regret_at, problem), space, key=jax.random.key(seed), **limits
        ).history
        is_top, spent = history.x["level"] * (history.cost > 0) == 1, jnp.cumsum(history.cost)
        counts = is_top & (spent <= jnp.arange(1, problem.budget + 1)[:, None])
        best = jnp.where(counts, history.value, jnp.inf).min(axis=1)
        return best, jnp.sum(history.cost * ~is_top) / problem.budget

    return tuple(map(np.asarray, jbo.sweep(run, SEEDS)))


def cost_to_match(curves, regret):
    ahead = np.flatnonzero(np.median(curves, axis=0) <= np.median(regret))
    return ahead[0] + 1 if len(ahead) else f"over {curves.shape[1]}"


def fidelity():
    header("Problem", "Budget", "One level's regret", "Regret at half the cost", "Cost to match")
    for name, problem in HELPFUL.items():
        ones, ours = single(problem), multi(problem)[0]
        for budget in (problem.budget // 2, 3 * problem.budget // 4, problem.budget):
            regrets = ones[:, budget - 1], ours[:, budget // 2 - 1]
            row(
                name,
                budget,
                *map(float, np.median(regrets, axis=1)),
                cost_to_match(ours, regrets[0]),
            )
    print()
    header("Problem", "Budget", "Most spent below", "Regret", "One level's, on 3/4", "Win")
    for name, problem in MISLEADING.items():
        (ours, below), ones = multi(problem), single(problem)[:, 3 * problem.budget // 4 - 1]
        medians = map(float, np.median([ours[:, -1], ones], axis=1))
        row(name, problem.budget, f"{below.max():.0%}", *medians, win_rate(ours[:, -1], ones))


def of_botorch(name, seeds):
    def run(seed):
        from benchmarks.peers import with_fidelity

        with warnings.catch_warnings(action="ignore"):
            return [with_fidelity.run(HELPFUL[name], seed, HELPFUL[name].budget // 2)]

    return records.curves("levels", "botorch", name, seeds, run)[:, -1]


def fidelity_beside_botorch():
    header("Problem", "Cost", "jbo's regret", "BoTorch's", "Its seeds", "Win", "Its seconds a run")
    for name, seeds in BOTORCH_SEEDS.items():
        cost = HELPFUL[name].budget // 2
        ours, theirs = multi(HELPFUL[name])[0][:, cost - 1], of_botorch(name, seeds)
        seconds = round(np.median(records.cpu_seconds("levels", "botorch", name)))
        medians = float(np.median(ours)), float(np.median(theirs))
        row(name, cost, *medians, seeds, win_rate(ours, theirs), seconds)


def costs():
    """A trial costs from 1 to 20, by its first input, or by that input reversed."""

    def run(problem, side, is_told, seed):
        def cost_of(x):
            return 20 ** jnp.abs(side - x["x0"])

        def fn(x):
            return jbo.Outcome(regret_at(problem, x), cost=cost_of(x) if is_told else None)

        history = jbo.minimize(fn, space_of(problem), key=jax.random.key(seed), budget=96).history
        is_paid = jnp.cumsum(cost_of(history.x)) <= 4 * problem.budget
        return jnp.where(is_paid, history.value, jnp.inf).min()

    header("Problem", "Cheap end", "Regret with costs told", "Without", "Win")
    for name, problem in list(HELPFUL.items())[:2]:
        for side in (0, 1):
            ours, blind = (jbo.sweep(partial(run, problem, side, t), SEEDS) for t in (True, False))
            row(name, side, float(np.median(ours)), float(np.median(blind)), win_rate(ours, blind))
