"""Run a peer on a problem. Each keeps its defaults, and those here start from 10 points."""

import warnings
from functools import partial

import numpy as np

from benchmarks.peers.with_warps import run_ax, run_hebo, run_vizier
from benchmarks.scoring import regret_curve

NUM_INITIAL = 10


def run_random(observe, problem, seed):
    for u in np.random.default_rng(seed).random((problem.budget, problem.dim)):
        observe(u)


def optuna_study(**settings):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(**settings)


def run_sobol(observe, problem, seed):
    from scipy.stats import qmc

    for u in qmc.Sobol(problem.dim, seed=seed).random(problem.budget):
        observe(u)


def run_optuna(observe, problem, seed, sampler="GPSampler"):
    import optuna

    def objective(trial):
        u = [trial.suggest_float(f"x{i}", 0, 1) for i in range(problem.dim)]
        return observe(np.array(u)).item()

    sampler = getattr(optuna.samplers, sampler)(seed=seed, n_startup_trials=NUM_INITIAL)
    optuna_study(sampler=sampler).optimize(objective, n_trials=problem.budget)


def run_botorch(observe, problem, seed):
    from benchmarks.peers import with_botorch

    with_botorch.run(observe, problem, seed, NUM_INITIAL)


def run_saas(observe, problem, seed):
    from benchmarks.peers import with_saas

    with_saas.run(observe, problem, seed, NUM_INITIAL)


def run_cma(observe, problem, seed):
    import cma

    options = {"bounds": [0, 1], "seed": seed + 1, "verbose": -9}
    search = cma.CMAEvolutionStrategy(np.full(problem.dim, 0.5), 0.2, options)
    while search.countevals < problem.budget:
        points = search.ask()
        search.tell(points, [observe(u).item() for u in points])


PEERS = {
    "botorch": run_botorch,
    "botorch_saas": run_saas,
    "optuna": run_optuna,
    "tpe": partial(run_optuna, sampler="TPESampler"),
    "sobol": run_sobol,
    "cma": run_cma,
    "random": run_random,
    "ax": run_ax,
    "hebo": run_hebo,
    "vizier": run_vizier,
}


def regret_of(peer, problem, seed):
    """One run's regret curve."""
    noise, points = np.random.default_rng([seed, 1]), []

    def observe(u):
        """The objectives, then the constraints."""
        points.append(u)
        value = problem.f(u, np) + problem.noise * noise.standard_normal()
        return np.append(value, problem.constraints(u, np) if problem.constraints else [])

    with warnings.catch_warnings(action="ignore"):
        PEERS[peer](observe, problem, seed)
    return regret_curve(problem, points[: problem.budget])
