"""What a benchmark has found."""

import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Benchmark:
    """What `benchmark` gives. Its curves are NumPy arrays (problems, strategies, seeds, budget).

    Read it with `analysis.medians`, `rank`, `targets_reached` and `paired_tests`, and draw it with
    `plot.benchmark`.
    """

    problems: tuple[Any, ...]
    """Their names, in order."""
    strategies: tuple[Any, ...]
    """Their names, in order."""
    seeds: tuple[int, ...]
    """Each run's key is `jax.random.key(seed)`."""
    regret: np.ndarray
    """After each evaluation. It is infinite until a trial counts, and NaN in a run that broke."""
    value: np.ndarray
    """The least true value so far; or with several objectives, the hypervolume so far."""
    cost: np.ndarray
    """Spent so far: the costs told, or the levels of a `Fidelity`, or else 1 a trial."""
    ok: np.ndarray
    """(problems, strategies, seeds): false for a run that broke."""
    dims: tuple[int, ...]
    """Each problem's number of inputs."""
    num_objectives: tuple[int, ...]
    """Of each problem."""

    def to_pandas(self) -> Any:
        """A row for each problem, strategy, seed and evaluation, which is counted from 1."""
        import pandas as pd

        shape = self.regret.shape
        problem, strategy, seed, step = np.indices(shape).reshape(4, -1)
        columns = {
            "problem": np.fromiter(self.problems, object)[problem],
            "strategy": np.fromiter(self.strategies, object)[strategy],
            "seed": np.array(self.seeds)[seed],
            "evaluation": step + 1,
            **{name: getattr(self, name).ravel() for name in ("regret", "value", "cost")},
            "ok": np.repeat(self.ok.ravel(), shape[-1]),
        }
        return pd.DataFrame(columns)

    def __repr__(self) -> str:
        sizes = "{} problems, {} strategies, {} seeds, {} evaluations".format(*self.regret.shape)
        broken = np.sum(~self.ok)
        return f"Benchmark({sizes}{f'; {broken} runs broke' if broken else ''})"
