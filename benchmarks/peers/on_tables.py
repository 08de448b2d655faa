"""Peers on measured tables. Each gives the losses that it saw, in order."""

import numpy as np

from benchmarks.peers import NUM_INITIAL, optuna_study
from benchmarks.problems.tables import BUDGET


def at_random(table, seed):
    return np.random.default_rng(seed).choice(table.loss.ravel(), BUDGET, replace=False)


def optuna_on(grid, seed, sampler):
    import optuna

    def level(trial, axis):
        name, count = f"x{axis}", grid.loss.shape[axis]
        if grid.ordered[axis]:
            return trial.suggest_int(name, 0, count - 1)
        return trial.suggest_categorical(name, range(count))

    def look_up(trial):
        return grid.loss[*(level(trial, axis) for axis in range(grid.loss.ndim))]

    study = optuna_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
    study.optimize(look_up, n_trials=BUDGET)
    return [trial.value for trial in study.trials]


def botorch_on(pool, seed):
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    varied = pool.x[:, np.ptp(pool.x, axis=0) > 0]
    x = torch.tensor((varied - varied.min(axis=0)) / np.ptp(varied, axis=0))
    gains, tried = -torch.tensor(pool.loss)[:, None], torch.randperm(len(x))[:NUM_INITIAL].tolist()
    while len(tried) < BUDGET:
        model = SingleTaskGP(x[tried], gains[tried])
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        with torch.no_grad():
            scores = LogExpectedImprovement(model, gains[tried].max())(x[:, None])
        scores[tried] = -torch.inf
        tried.append(int(scores.argmax()))
    return pool.loss[tried]
