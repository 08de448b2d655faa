"""What a new process pays, beside Optuna's `GPSampler`. Each imports only what it uses."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.measuring import header, in_new_process, row, seconds
from benchmarks.problems.yardstick import hartmann6

NAMES = [f"x{i}" for i in range(6)]


def one_run():
    import jax

    import jbo

    problem = jbo.problems.hartmann6()
    return float(jbo.minimize(problem, problem.space, key=jax.random.key(0), budget=60).value)


def ask_and_tell(tool):
    """`ask()` gives a trial and its point; `tell(trial, value)` records it."""
    if tool == "Study":
        import jbo

        study = jbo.Study({name: jbo.spaces.Real(0, 1) for name in NAMES})
        return lambda: (trial := study.ask(), list(trial.x.values())), study.tell

    import optuna

    if tool == "Sampler":
        from jbo.integrations.optuna import Sampler
    else:
        from optuna.samplers import GPSampler as Sampler
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=Sampler(seed=0))
    return lambda: (trial := study.ask(), [trial.suggest_float(n, 0, 1) for n in NAMES]), study.tell


def one_study(tool, trials, workers=1, pause=0.0):
    """The slowest ask of those that began once the first model had answered."""
    ask, tell = ask_and_tell(tool)

    def trial(_):
        began = time.perf_counter()
        asked, x = ask()
        ended = time.perf_counter()
        time.sleep(pause)
        tell(asked, float(hartmann6(np.array(x), np)))
        return began, ended

    with ThreadPoolExecutor(workers) as pool:
        asks = list(pool.map(trial, range(trials)))
    # Optuna's design ends with ten results, so the other workers draw three more at random.
    first_model = max(ended for _, ended in asks[: 10 + workers])
    return max(ended - began for began, ended in asks if began > first_model)


def process_seconds(repeats, *calls):
    """The median for each call. They take turns, so that a slow spell is shared."""
    rounds = [[seconds(in_new_process, *call) for call in calls] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def compared(work, ours, theirs):
    row(work, ours, theirs, f"{ours / theirs:.2f}")


def first_use():
    header("Whole process", "jbo, s", "GPSampler, s", "Ratio")
    ours, theirs = process_seconds(5, (one_run,), (one_study, "GPSampler", 60))
    compared("`minimize`, budget 60", ours, theirs)
    with tempfile.TemporaryDirectory() as cache:
        cached = partial(in_new_process, one_run, JAX_COMPILATION_CACHE_DIR=cache)
        cached()
        compared("the same, with a persistent cache", seconds(cached), theirs)
    for trials, repeats in [(50, 5), (300, 2)]:
        calls = [(one_study, tool, trials) for tool in ("Study", "Sampler", "GPSampler")]
        study, sampler, theirs = process_seconds(repeats, *calls)
        compared(f"`Study`, {trials} trials", study, theirs)
        compared(f"`Sampler`, {trials} trials", sampler, theirs)


def slowest_ask():
    header("300 trials of 0.2 s", "jbo, s", "GPSampler, s", "Ratio")
    for workers in (1, 4):
        theirs = in_new_process(one_study, "GPSampler", 300, workers, 0.2)
        for tool in ("Study", "Sampler"):
            ours = in_new_process(one_study, tool, 300, workers, 0.2)
            compared(f"`{tool}`, {workers} at a time", ours, theirs)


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
