"""What every benchmark problem states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Problem:
    """Minimise `f(u, xp)` over the unit cube, where `xp` is `numpy` or `jax.numpy`."""

    f: Callable[[Any, Any], Any]
    dim: int
    budget: int  # evaluations, the initial design included
    minimum: float = 0.0  # left at 0 where unknown: the "regret" is then the value itself
    noise: float = 0.0  # standard deviation of Gaussian observation noise
    batch_size: int = 1
    constraints: Callable[[Any, Any], Any] | None = None  # met at <= 0
    reference: tuple[float, ...] | None = None  # of the hypervolume, with several objectives
