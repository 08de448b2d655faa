"""Test problems with known optima, for `jbo.benchmark` or by themselves. All are minimised.

Where one takes a `key`, that draws the instance. The standard ones follow BoTorch's
`test_functions`, which names the papers that are credited here.

>>> problem = jbo.problems.branin()
>>> found = jbo.minimize(problem, problem.space, key=jax.random.key(0), budget=40)
>>> bool(found.value - problem.minimum < 0.05)
True
"""

from jbo.problems._bbob import bbob
from jbo.problems._draws import gp_draw
from jbo.problems._fronts import branin_currin, dtlz2, zdt1, zdt2
from jbo.problems._functions import (
    ackley,
    branin,
    goldstein_price,
    hartmann6,
    levy,
    rastrigin,
    rosenbrock,
)
from jbo.problems._kinds import (
    ackley_mixed,
    augmented_branin,
    augmented_hartmann6,
    constrained_hartmann6,
    embedded,
    gramacy,
    pressure_vessel,
)
from jbo.problems._problem import Problem
from jbo.problems._suites import bbob_suite, suite
from jbo.problems._table import table

__all__ = [
    "Problem",
    "ackley",
    "ackley_mixed",
    "augmented_branin",
    "augmented_hartmann6",
    "bbob",
    "bbob_suite",
    "branin",
    "branin_currin",
    "constrained_hartmann6",
    "dtlz2",
    "embedded",
    "goldstein_price",
    "gp_draw",
    "gramacy",
    "hartmann6",
    "levy",
    "pressure_vessel",
    "rastrigin",
    "rosenbrock",
    "suite",
    "table",
    "zdt1",
    "zdt2",
]
