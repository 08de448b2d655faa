"""How often `regret_bound` is no less than the true regret, and what stopping by it gives."""

import jax
import jax.numpy as jnp
import numpy as np

import jbo
from benchmarks.measuring import header, row
from jbo import problems

SEEDS, STEP, CHECKS = 32, 10, 8
PROBLEMS = {
    "GP draws, 2 inputs": (lambda key: problems.gp_draw(2, key=key), 0.0),
    "GP draws, 4 inputs": (lambda key: problems.gp_draw(4, key=key), 0.0),
    "Branin": (lambda _: problems.branin(), 0.0),
    "Branin, noise of 2": (lambda _: problems.branin(), 2.0),
    "Levy-4": (lambda _: problems.levy(4), 0.0),
    "Rastrigin-2": (lambda _: problems.rastrigin(2), 0.0),
    "Hartmann-6": (lambda _: problems.hartmann6(), 0.0),
}


def bounds_and_regrets(make, noise, seed):
    """After every ten trials, as shares of the deviation of the first ten values."""
    keys = jax.random.split(jax.random.key(seed))
    problem = make(keys[0])

    def measure(x, key):
        return problem(x) + noise * jax.random.normal(key)

    def check(state, _):
        state, _ = jbo.run(measure, state, num_steps=STEP, has_key=True)
        regret = problem(jbo.recommend(state)) - problem.minimum
        return state, jnp.stack([jbo.analysis.regret_bound(state), regret])

    state = jbo.init(problem.space, key=keys[1], capacity=STEP * CHECKS)
    state, pairs = jax.lax.scan(check, state, length=CHECKS)
    return pairs / jbo.result(state).history.value[:STEP].std()


def stopping():
    """The rule stops at the first bound under 0.05, from the twentieth trial on."""
    header("Problem", "Bound holds", "Runs that stop", "Median trials", "Of those, within 0.05")
    for name, (make, noise) in PROBLEMS.items():
        pairs = jbo.sweep(lambda s, p=(make, noise): bounds_and_regrets(*p, s), np.arange(SEEDS))
        bound, regret = np.asarray(pairs)[:, 1:].transpose(2, 0, 1)
        stops, at = (bound < 0.05).any(axis=1), (bound < 0.05).argmax(axis=1)
        right = regret[np.arange(SEEDS), at][stops] < 0.05
        cells = (
            (f"{np.median(at[stops] + 2) * STEP:.0f}", f"{right.mean():.0%}")
            if stops.any()
            else ("", "")
        )
        row(name, f"{np.mean(bound >= regret):.0%}", f"{stops.mean():.0%}", *cells)
