"""The demo: many seeds of Bayesian optimisation and of random search on Hartmann-6."""

import argparse
import importlib.util
import time

import jax
import numpy as np

import jbo

BUDGET = 60


def regret_curves(strategy: jbo.strategies.Strategy, seeds: int) -> np.ndarray:
    problem = jbo.problems.hartmann6()

    def run(seed: jax.Array) -> jax.Array:
        key = jax.random.key(seed)
        found = jbo.minimize(problem, problem.space, key=key, budget=BUDGET, strategy=strategy)
        return found.best_so_far - problem.minimum

    return np.asarray(jbo.sweep(run, np.arange(seeds)))


def plot(curves: dict[str, np.ndarray], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, regret in curves.items():
        jbo.plot.regret(regret, label=name, ax=axes)
    axes.set_title("Hartmann-6")
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jbo", description=__doc__)
    parser.add_argument("--seeds", type=int, default=64)
    parser.add_argument("--plot", default="regret.png", help="where to save the plot")
    args = parser.parse_args()
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")

    print(f"Hartmann-6, {args.seeds} seeds of {BUDGET} evaluations, on {jax.default_backend()}\n")
    print(f"{'median regret after':22}{20:>10}{40:>10}{60:>10}   seconds, with compilation")
    curves = {}
    for name, strategy in {
        "Bayesian optimisation": jbo.BayesOpt(),
        "Random search": jbo.RandomSearch(),
    }.items():
        start = time.perf_counter()
        curves[name] = regret_curves(strategy, args.seeds)
        medians = "".join(f"{m:10.2g}" for m in np.median(curves[name], axis=0)[19::20])
        print(f"{name:22}{medians}   {time.perf_counter() - start:.1f}", flush=True)
    if importlib.util.find_spec("matplotlib"):
        plot(curves, args.plot)
        print(f"\nSaved {args.plot}")
    else:
        print("\nInstall matplotlib to get a plot too.")


if __name__ == "__main__":
    main()
