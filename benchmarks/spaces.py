"""Conditional spaces, mixtures, tables and input constraints."""

import itertools
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optuna
import pandas as pd

import jbo
from benchmarks import records
from benchmarks.measuring import header, row
from benchmarks.peers import optuna_study
from benchmarks.problems import data, mixtures, selection, tables
from benchmarks.real_tables import on_pool
from benchmarks.runs import best_values
from benchmarks.scoring import win_rate
from benchmarks.tuning import parameter_of, suggested
from jbo.integrations.optuna import Sampler

SEEDS, SELECTION_BUDGET, MIXTURE_BUDGET = 16, 60, 40


def selection_curve(sampler, name, seed):
    def objective(trial):
        settings = {}
        for key, (spec, when) in selection.PARAMETERS.items():
            if (when or {}).items() <= settings.items():
                settings |= suggested(trial, {key: spec})
        return selection.error(name, settings)

    study = optuna_study(sampler=sampler(seed=seed))
    study.optimize(objective, n_trials=SELECTION_BUDGET)
    return np.minimum.accumulate([trial.value for trial in study.trials])


def tpe_errors(name):
    tpe = partial(optuna.samplers.TPESampler, multivariate=True, group=True)
    return records.curves("selection", "tpe", name, 32, partial(selection_curve, tpe, name))[:, -1]


def botorch_values(table, reading, seeds=SEEDS):
    def run(seed):
        from benchmarks.peers import on_a_simplex

        parts, measure = mixtures.mixture_of(table, reading)
        return on_a_simplex.run(measure, parts, MIXTURE_BUDGET, seed)

    return records.curves("mixtures", "botorch", f"{table}, {reading}", seeds, run)[:, -1]


def selection_errors(name, seeds=range(SEEDS)):
    space = {key: parameter_of(*parts) for key, parts in selection.PARAMETERS.items()}
    error = partial(selection.error, name)
    studies = (jbo.Study(space, seed=seed) for seed in seeds)
    return [s.optimize(error, budget=SELECTION_BUDGET, progress=False).value for s in studies]


def model_selection():
    warnings.simplefilter("ignore")
    header("Data set", "TPE's mean error", "`Study` (win)", "Optuna sampler (win)")
    wins = []
    for name in selection.DATA_SETS:
        theirs = tpe_errors(name)
        sampled = [selection_curve(Sampler, name, seed)[-1] for seed in range(SEEDS // 2)]
        both = [[records.rounded(e) for e in ours] for ours in (selection_errors(name), sampled)]
        wins.append([win_rate(ours, theirs) for ours in both])
        cells = (f"{np.mean(ours):.4f} ({w:.2f})" for ours, w in zip(both, wins[-1], strict=True))
        row(name, f"{theirs.mean():.4f}", *cells)
    row("mean win", "", *(f"{win:.2f}" for win in np.mean(wins, axis=0)))


def mixture_values(table, reading, seeds):
    parts, measure = mixtures.mixture_of(table, reading)
    space = jbo.spaces.mixture([f"x{i}" for i in range(parts)])

    def value(x):
        return measure(jnp.stack([x[name] for name in space]), jnp)

    return best_values(jbo.problems.Problem(value, space), MIXTURE_BUDGET, seeds)[:, -1]


def mixture_tables():
    header("Table", "Read by", "BoTorch's mean best", "jbo's", "Win")
    wins = []
    for table, reading in itertools.product(mixtures.TABLES, mixtures.READINGS):
        ours, theirs = mixture_values(table, reading, range(64)), botorch_values(table, reading)
        wins.append(win_rate(ours.round(5), theirs.round(5)))
        row(table, reading, f"{theirs.mean():.4f}", f"{ours.mean():.4f}", f"{wins[-1]:.2f}")
    row("mean win", "", "", "", f"{np.mean(wins):.2f}")


def candidate_table():
    """The arylation table in three forms. A `Table`'s points are the named space's."""
    frame = pd.read_csv(data.folder() / "reactions" / "direct_arylation.csv").drop(columns="entry")
    names = list(frame.columns[:-1])
    frame = frame.sort_values(names)
    losses = -frame.pop("yield").to_numpy()
    levels = {name: sorted(set(frame[name])) for name in names}
    named = {name: jbo.spaces.Categorical(levels[name]) for name in names[:3]}
    named |= {name: jbo.spaces.Discrete(levels[name]) for name in names[3:]}
    grid = jnp.asarray(losses).reshape(tuple(frame.nunique()))

    def look_up(x):
        ordered = (jnp.argmax(jnp.array(levels[name]) == x[name]) for name in names[3:])
        return grid[*(x[name] for name in names[:3]), *ordered]

    header("Space", "Runs that reach a yield of 99", "Mean best")
    for name, problem in {
        "dict of parameters": jbo.problems.Problem(look_up, named),
        "`Table`": jbo.problems.Problem(look_up, jbo.spaces.Table(frame)),
        "one-hot `Pool`": on_pool(tables.Pool(pd.get_dummies(frame).to_numpy(float), losses)),
    }.items():
        best = -best_values(problem, tables.BUDGET, 128)[:, -1]
        row(name, f"{np.mean(best >= 99):.0%}", best.mean())


def _norm(x):
    return (x @ x) ** 0.5


# Dimensions, a constraint, the share of the unit box that meets it, and the least Σ (x - 1)² there.
TIGHT = {
    "ball": (4, lambda x: _norm(x - 0.3) - 0.0671, "0.01%", (1.4 - 0.0671) ** 2),
    "corner": (8, lambda x: x.sum() - 1, "0.0025%", 49 / 8),
    "slab": (6, lambda x: abs(x[0] + x[1] - 1) - 5e-5, "0.01%", (1 - 5e-5) ** 2 / 2),
    "ordered": (8, lambda x: x[:-1] - x[1:] + 0.01, "0.0014%", 0.014),
}


def _distance(x):
    return jnp.sum((x - 1) ** 2)


def input_constraints():
    """The constraints are checked again in float64, after a search in float32."""
    header("Set", "Inputs", "Share of the box", "Points outside", "Median regret", "Worst")
    for name, (dim, excess, share, least) in TIGHT.items():
        space = jbo.spaces.Constrained(jbo.spaces.Box([0] * dim, [1] * dim), excess)

        def run(seed, space=space):
            found = jbo.minimize(_distance, space, key=jax.random.key(seed), budget=40)
            return found.history.x, found.value

        x, best = (np.asarray(part, float) for part in jbo.sweep(run, np.arange(32)))
        broken = sum(np.any(excess(point) > 0) for point in x.reshape(-1, dim))
        regrets = (f"{f(best - least):.0e}" for f in (np.median, np.max))
        row(name, dim, share, f"{broken} of {x.size // dim}", *regrets)
