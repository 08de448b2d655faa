"""Check and time jbo on whatever device JAX finds. It exits 1 if a check fails.

It needs no network, and only jbo's dependencies. BoTorch is timed too, if it is installed.
"""

import importlib.util
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import jax
import numpy as np

import jbo
from benchmarks import accuracy, records
from benchmarks.measuring import header, peak_megabytes, row, seconds
from benchmarks.peers import NUM_INITIAL
from benchmarks.problems import SUITES
from benchmarks.runs import regret_curves, run_of
from benchmarks.scoring import win_rate

PROBLEMS, PEERS = SUITES["yardstick"], ("optuna", "botorch")
TIMED = PROBLEMS["hartmann6"]
LEAST_MEAN_WIN, LEAST_WIN = 0.75, 0.4  # under a CPU's by more than chance
SECONDS_FOR_SPEED = 240  # a sweep that would pass this, at the last one's rate, is left out


def check_accuracy():
    header("Float32, against NumPy's float64", "Relative error", "Allowed")
    errors = accuracy.errors()
    for name, error in errors.items():
        row(name, error, accuracy.TOLERANCE)
    return all(error <= accuracy.TOLERANCE for error in errors.values())


def measure_speed(device, counts):
    """The best rate. The peak is the process's so far, which is why the sweeps go up in size."""
    header("Hartmann-6 seeds", "First sweep, s", "Second, s", "Runs a second", "Peak MB")
    run, rates, start = run_of(TIMED), [], time.perf_counter()
    for count in counts:
        if rates and time.perf_counter() - start + 2 * count / rates[-1] > SECONDS_FOR_SPEED:
            row(count, "out of time", "", "", "")
            continue
        sweep = partial(jbo.sweep, run, devices=[device], progress=False)
        first, second = (seconds(sweep, k * count + np.arange(count)) for k in (0, 1))
        account = device.memory_stats()
        peak = account["peak_bytes_in_use"] / 2**20 if account else peak_megabytes()
        rates.append(count / second)
        row(count, first, second, round(rates[-1]), round(peak))
    return max(rates)


def check_regret(device, seeds, workers):
    def final_regrets(problem):
        return regret_curves(problem, seeds, devices=[device], progress=False)[:, -1]

    header("Problem", "Median regret", *(f"Win on {peer}" for peer in PEERS))
    wins = []
    with ThreadPoolExecutor(workers) as pool:  # nearly all of the time is the compiler's
        for name, ours in zip(PROBLEMS, pool.map(final_regrets, PROBLEMS.values()), strict=True):
            theirs = (records.read("yardstick", peer, name).values() for peer in PEERS)
            wins.append([win_rate(ours, [curve[-1] for curve in runs]) for runs in theirs])
            row(name, np.median(ours), *wins[-1])
    row("mean", "", *np.mean(wins, axis=0))
    return np.mean(wins, axis=0).min() >= LEAST_MEAN_WIN and np.min(wins) >= LEAST_WIN


def compare_with_botorch(device, rate):
    if not importlib.util.find_spec("botorch"):
        return print("BoTorch is not installed, so it was not timed.")
    import torch

    from benchmarks.peers import with_botorch

    if device.platform != "cpu" and not (device.platform == "gpu" and torch.cuda.is_available()):
        return print("PyTorch cannot use this device, so BoTorch was not timed.")

    def run(problem):
        where = "cpu" if device.platform == "cpu" else "cuda"
        with_botorch.run(lambda u: np.atleast_1d(problem.f(u, np)), problem, 0, NUM_INITIAL, where)

    with warnings.catch_warnings(action="ignore"):
        run(replace(TIMED, budget=NUM_INITIAL + 1))  # so that no start-up is timed
        cost = seconds(run, TIMED)
    header("One BoTorch run, s", "jbo's best runs a second, over BoTorch's")
    return row(cost, f"{rate * cost:,.0f}×")


def main():
    start, device = time.perf_counter(), jax.local_devices()[0]
    on_cpu = device.platform == "cpu"
    print(f"{device.device_kind} ({device.platform}), JAX {jax.__version__}\n", flush=True)
    passed = {"accuracy": check_accuracy()}
    print()
    rate = measure_speed(device, (1, 16, 256) if on_cpu else (1, 16, 256, 4096, 16384))
    print()
    passed["regret"] = check_regret(device, 64, workers=1 if on_cpu else len(PROBLEMS))
    print()
    compare_with_botorch(device, rate)
    verdicts = (f"{name} {'passed' if ok else 'FAILED'}" for name, ok in passed.items())
    print(f"\n{', '.join(verdicts)}, in {time.perf_counter() - start:.0f} s")
    return all(passed.values())


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", False)
    sys.exit(not main())
