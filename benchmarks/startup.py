"""What a new process pays. Each imports only what it uses."""

import tempfile
from functools import partial

from benchmarks.measuring import header, in_new_process, row, seconds
from benchmarks.problems import PROBLEMS


def one_run():
    import jax

    import jbo

    problem = jbo.problems.hartmann6()
    return float(jbo.minimize(problem, problem.space, key=jax.random.key(0), budget=60).value)


def one_peer_run(peer, seed):
    from benchmarks.peers import regret_of

    regret_of(peer, PROBLEMS["hartmann6"], seed)


def startup():
    with tempfile.TemporaryDirectory() as cache:
        cached = partial(in_new_process, one_run, JAX_COMPILATION_CACHE_DIR=cache)
        header("Process", "Seconds")
        row("jbo, empty cache", seconds(cached))
        row("jbo, persistent cache", seconds(cached))
        for peer in ("botorch", "optuna"):
            row(peer, min(seconds(in_new_process, one_peer_run, peer, seed) for seed in (0, 1)))


def compile_seconds(budget, seeds):
    import jax

    import jbo

    problem = jbo.problems.hartmann6()

    def run(seed):
        return jbo.minimize(problem, problem.space, key=jax.random.key(seed), budget=budget).value

    return seconds(lambda: jax.jit(jax.vmap(run)).lower(jax.numpy.arange(seeds)).compile())


def compilation():
    header("Budget", "Seeds, by vmap", "Trace and compile, s")
    for budget, seeds in [(60, 8), (60, 1024), (250, 8), (1000, 8)]:
        row(budget, seeds, in_new_process(compile_seconds, budget, seeds))
