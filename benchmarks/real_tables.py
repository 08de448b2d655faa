"""The default on measured grids and pools."""

import warnings
from functools import partial

import jax.numpy as jnp
import numpy as np

import jbo
from benchmarks import records
from benchmarks.comparison import report
from benchmarks.peers.on_tables import at_random, botorch_on, optuna_on
from benchmarks.problems import tables
from benchmarks.runs import best_values
from jbo.problems import Problem

SEEDS, PEER_SEEDS = 64, 8


def on_grid(grid):
    space = {
        f"x{axis}": jbo.spaces.Integer(0, n - 1) if is_ordered else jbo.spaces.Categorical(range(n))
        for axis, (n, is_ordered) in enumerate(zip(grid.loss.shape, grid.ordered, strict=True))
    }
    return Problem(lambda x: jnp.asarray(grid.loss)[*(x[name] for name in space)], space)


def on_pool(pool):
    space = jbo.spaces.Pool(pool.x)

    def look_up(x):
        return jnp.asarray(pool.loss)[jnp.argmin(jnp.abs(space.candidates - x).sum(axis=1))]

    return Problem(look_up, space)


def regret(table, losses):
    """From float32, as jbo has the losses, so that runs that end on one row tie."""
    best = np.minimum.accumulate(np.float32(losses), axis=-1)
    return np.vectorize(records.rounded)(best - np.float32(table.loss.min()))


def compare(suite, problem_of, peers):
    def curves(name, table):
        def recorded(peer):
            def run(seed):
                with warnings.catch_warnings(action="ignore"):
                    return regret(table, peers[peer](table, seed))

            return records.curves("tables", peer, name, PEER_SEEDS, run)

        ours = regret(table, best_values(problem_of(table), tables.BUDGET, SEEDS))
        return {"jbo": ours} | {peer: recorded(peer) for peer in peers}

    report({name: curves(name, table) for name, table in suite.items()})


def grids():
    peers = {
        "optuna": partial(optuna_on, sampler="GPSampler"),
        "tpe": partial(optuna_on, sampler="TPESampler"),
    }
    compare(tables.grids(), on_grid, peers)


def pools():
    compare(tables.pools(), on_pool, {"botorch": botorch_on, "random": at_random})
