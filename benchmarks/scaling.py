"""How time and memory grow with cores, seeds and evaluations."""

from dataclasses import replace

import jax
import numpy as np

import jbo
from benchmarks.measuring import (
    fastest,
    header,
    in_new_process,
    peak_megabytes,
    row,
    seconds,
    timed,
)
from benchmarks.problems import PROBLEMS
from benchmarks.runs import run_of
from benchmarks.scoring import regret_curve


def sweep_cost(name, budget, seeds):
    """Seconds once compiled, and the process's peak megabytes."""
    run = run_of(replace(PROBLEMS[name], budget=budget))
    jbo.sweep(run, np.arange(8 if jax.default_backend() == "cpu" else seeds))
    return seconds(jbo.sweep, run, np.arange(seeds)), peak_megabytes()


def cores():
    header("Cores", "Hartmann-6 runs a second")
    rounds = [  # in turn, so that a slow spell is shared
        [in_new_process(sweep_cost, "hartmann6", 60, 256, cores=count)[0] for count in (1, 2)]
        for _ in range(3)
    ]
    for count, cost in enumerate(np.median(rounds, axis=0), 1):
        row(count, 256 / cost)


def throughput():
    header("Branin runs, of 20 evaluations", "Seconds", "Runs a second", "Peak host MB")
    for seeds in (100, 1000, 10_000):
        cost, peak = in_new_process(sweep_cost, "branin", 20, seeds)
        row(seeds, cost, seeds / cost, round(peak))


def early_steps():
    problem = jbo.problems.hartmann6()

    def advance(state):
        return jax.block_until_ready(jbo.run(problem, state, num_steps=50)[0])

    header("Capacity", "Trials", "ms a step")
    for capacity in (60, 500):
        state = jbo.init(problem.space, key=jax.random.key(0), capacity=capacity)
        for start in range(0, capacity - 49, 50):
            if start in (0, 50, 200, 450):
                row(capacity, f"{start + 1} to {start + 50}", 1e3 * fastest(advance, state) / 50)
            state = advance(state)


def linear_run_cost(budget):
    model = jbo.models.BayesianLinear(features=jbo.features.Spherical())
    problem = replace(PROBLEMS["levy100"], budget=budget)
    compiled = jax.jit(run_of(problem, jbo.BayesOpt(model=model))).lower(0).compile()
    points, cost = timed(lambda: np.asarray(compiled(0)))
    return cost, peak_megabytes(), float(regret_curve(problem, points)[-1])


def long_runs():
    header("Evaluations", "Seconds", "Peak host MB", "Final regret")
    for budget in (2000, 20_000):
        cost, peak, regret = in_new_process(linear_run_cost, budget)
        row(budget, cost, round(peak), regret)
