"""The demo: a new acquisition against the default and three baselines, in five dimensions."""

import argparse
import importlib.util
import time

import jax
import numpy as np
from jax import Array

import jbo

BUDGET, FUNCTIONS = 60, [1, 8, 10, 15, 17, 20]  # from each of BBOB's five groups


class Optimism(jbo.acquisitions.Marginal):
    weight: float = 1.0

    def value(self, mean: Array, std: Array, best: Array) -> Array:
        return mean - best + self.weight * std


def print_table(found: jbo.Benchmark) -> None:
    """By hand, since pandas is an extra."""
    rows = dict(zip(found.problems, np.median(found.regret[..., -1], axis=-1), strict=True))
    rows["mean rank"] = jbo.analysis.rank(found).estimate[:, -1]
    print(f"{'median regret':24}" + "".join(f"{name:>10}" for name in found.strategies))
    for name, cells in rows.items():
        print(f"{name:24}" + "".join(f"{cell:10.3g}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jbo", description=__doc__)
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--plot", default="regret.png", help="where to save the plot")
    parser.add_argument("--bbob", action="store_true", help="needs the extra `benchmark`")
    args = parser.parse_args()
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")

    problems = jbo.problems.bbob_suite(5, FUNCTIONS) if args.bbob else jbo.problems.suite("shifted")
    strategies = {
        "Optimism": jbo.BayesOpt(acquisition=Optimism()),
        "default": jbo.BayesOpt(),
        "Sobol": jbo.baselines.Sobol(),
        "CMA-ES": jbo.baselines.CMAES(),
        "TPE": jbo.baselines.TPE(),
    }
    count, start = len(problems) * len(strategies) * args.seeds, time.perf_counter()
    print(f"{count} runs of {BUDGET} evaluations, on {jax.default_backend()}\n", flush=True)
    found = jbo.benchmark(problems, strategies, budget=BUDGET, seeds=args.seeds)
    print_table(found)
    print(f"\nThat took {time.perf_counter() - start:.0f} s, with compilation.")
    if importlib.util.find_spec("matplotlib"):
        jbo.plot.benchmark(found).savefig(args.plot, dpi=120)
        print(f"Saved {args.plot}")
    else:
        print("Install matplotlib to get a plot too.")


if __name__ == "__main__":
    main()
