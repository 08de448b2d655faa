"""A `Study` with a file, and with several workers, beside Optuna."""

import heapq
import multiprocessing
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import jbo
from benchmarks import records
from benchmarks.first_use import NAMES
from benchmarks.measuring import header, in_new_process, row, seconds
from benchmarks.problems.yardstick import YARDSTICK, hartmann6
from benchmarks.scoring import win_rate

SPACE = {name: jbo.spaces.Real(0, 1) for name in NAMES}
WORKERS = 8


def loss(x):
    return float(hartmann6(np.array([x[name] for name in NAMES]), np))


def storage():
    """The median of the fifty calls that end at each count."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "study.db"
        study, asks, tells = jbo.Study(SPACE, strategy=jbo.RandomSearch(), checkpoint=path), [], []
        for _ in range(10_000):
            asks.append(seconds(study.ask))
            (trial,) = study.pending
            tells.append(seconds(study.tell, trial, loss(trial.x)))
        header("Trials", "`ask`, ms", "`tell`, ms")
        for count in (100, 10_000):
            row(count, *(1e3 * np.median(calls[count - 50 : count]) for calls in (asks, tells)))
        print(f"\nIt has {path.stat().st_size / 1e6:.1f} MB,", end=" ")
        print(f"and opens in {seconds(jbo.Study.open, path):.2f} s.")


def slow_loss(x):
    time.sleep(1)
    return loss(x)


def busy_study(kind):
    spawning = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))
    with (
        tempfile.TemporaryDirectory() as folder,
        {"threads": ThreadPoolExecutor, "processes": spawning}[kind](WORKERS) as executor,
    ):
        study = jbo.Study(SPACE, checkpoint=Path(folder) / "study.db")
        study.optimize(slow_loss, budget=200, executor=executor, workers=WORKERS, progress=False)


def busy_workers():
    header("200 trials of 1 s, on 8", "Whole process, s")
    for kind in ("threads", "processes"):
        row(kind, seconds(in_new_process, busy_study, kind))


def in_flight(ask, tell, seed, budget=100):
    """The best so far, when each trial takes a random time and the next is asked as it ends."""
    rng, running, values, now = np.random.default_rng(seed), [], [], 0.0
    while len(values) < budget:
        while len(running) < WORKERS and len(running) + len(values) < budget:
            heapq.heappush(running, (now + rng.uniform(0.5, 1.5), *ask()))
        now, trial, x = heapq.heappop(running)
        values.append(loss(x))
        tell(trial, values[-1])
    return np.minimum.accumulate(values)


def peer_in_flight(seed):
    import optuna

    from benchmarks.peers import optuna_study

    study = optuna_study(sampler=optuna.samplers.GPSampler(seed=seed))
    space = {name: optuna.distributions.FloatDistribution(0, 1) for name in NAMES}
    return in_flight(lambda: (trial := study.ask(space), trial.params), study.tell, seed)


def ours_in_flight(seed):
    study = jbo.Study(SPACE, seed=seed)
    return in_flight(lambda: (trial := study.ask(), trial.x), study.tell, seed)


def workers_quality():
    warnings.simplefilter("ignore")
    ours = [records.rounded(ours_in_flight(seed)[-1]) for seed in range(48)]
    theirs = records.curves("workers", "gp", "hartmann6", 24, peer_in_flight)[:, -1]
    header("jbo's median regret", "`GPSampler`'s", "Win")
    least = YARDSTICK["hartmann6"].minimum
    row(np.median(ours) - least, np.median(theirs) - least, win_rate(ours, theirs))
