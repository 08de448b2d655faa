"""Pictures, by matplotlib.

Each function draws on the axes given, or new ones, and returns them. `benchmark` and `hypervolume`
return a figure.
"""

from jbo.plot._benchmark import benchmark, hypervolume, rank, targets_reached
from jbo.plot._model import acquisition, calibration, importance, posterior, prediction, slices
from jbo.plot._results import curves, pareto, regret

__all__ = [
    "acquisition",
    "benchmark",
    "calibration",
    "curves",
    "hypervolume",
    "importance",
    "pareto",
    "posterior",
    "prediction",
    "rank",
    "regret",
    "slices",
    "targets_reached",
]
