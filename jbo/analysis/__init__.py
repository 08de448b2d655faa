"""Read a benchmark's or a sweep's results, or what one state has learned, on the host.

A sweep's runs lie along the first axis, and lower is better.
"""

from jbo.analysis._benchmark import medians, paired_tests, rank, targets_reached
from jbo.analysis._runs import Comparison, Summary, compare, summarize, table
from jbo.analysis._state import importance, regret_bound

__all__ = [
    "Comparison",
    "Summary",
    "compare",
    "importance",
    "medians",
    "paired_tests",
    "rank",
    "regret_bound",
    "summarize",
    "table",
    "targets_reached",
]
