"""Run jbo on a benchmark problem."""

import jax
import jax.numpy as jnp
import numpy as np

import jbo
from benchmarks.peers import NUM_INITIAL


def strategy_for(problem):
    """The default. Like the peer, it is told a hypervolume's reference point."""
    acquisition = problem.reference and jbo.acquisitions.LogEHVI(reference=problem.reference)
    return jbo.BayesOpt(acquisition=acquisition, num_initial=NUM_INITIAL)


def box_of(problem):
    return jbo.spaces.Box(np.zeros(problem.dim), np.ones(problem.dim))


def in_jax(problem):
    def f(u):
        limits = problem.constraints and problem.constraints(u, jnp)
        return jbo.Outcome(problem.f(u, jnp), constraints=limits)

    noise = problem.noise or None
    return jbo.problems.Problem(f, box_of(problem), noise=noise, reference=problem.reference)


def run_of(problem):
    """For timing a sweep: a function from a seed to the points that its run evaluates."""
    fn, options = in_jax(problem), {"budget": problem.budget, "batch_size": problem.batch_size}
    options |= {"strategy": strategy_for(problem), "has_key": True}
    return lambda seed: jbo.minimize(fn, fn.space, key=jax.random.key(seed), **options).history.x


def best_values(problem, budget, seeds, strategy=None, **options):
    """(seeds, budget), on one of jbo's own problems."""
    found = jbo.benchmark(
        {"": problem}, {"": strategy or jbo.BayesOpt()}, budget=budget, seeds=seeds, **options
    )
    assert found.ok.all()
    return found.value[0, 0]


def regret_curves(problem, seeds, strategy=None, **options):
    """In the form that `scoring.regret_curve` gives a peer's."""
    strategy, options["batch_size"] = strategy or strategy_for(problem), problem.batch_size
    values = best_values(in_jax(problem), problem.budget, seeds, strategy, **options)
    return -values[:, -1:] if problem.reference else np.maximum(values - problem.minimum, 0)
