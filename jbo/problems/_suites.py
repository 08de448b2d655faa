"""Sets of problems, by name, as `benchmark` takes them."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from jax import Array

from jbo.problems import _fronts, _functions, _kinds
from jbo.problems._bbob import bbob, bbob_classes, check_number
from jbo.problems._problem import Problem


def bbob_suite(dim: int = 5, functions: Iterable[int] = range(1, 25)) -> dict[str, Any]:
    """Those of BBOB's `functions`, with a new instance for each seed.

    >>> list(jbo.problems.bbob_suite(functions=[1, 8]))
    ['f1 sphere', 'f8 rosenbrock']
    """
    names = [definition.name.replace("_", " ") for definition in bbob_classes()]
    return {f"f{f} {names[f - 1]}": partial(bbob, f, dim) for f in map(check_number, functions)}


def _noisy(problem: Callable[[], Problem], noise: float) -> Problem:
    plain = problem()
    return Problem(plain.function, plain.space, plain.minimum, plain.minimizer, noise=noise)


def _hidden(problem: Callable[[], Problem], dim: int, key: Array) -> Problem:
    return _kinds.embedded(problem(), dim, key=key)


_SUITES: dict[str, Callable[[], dict[str, Any]]] = {
    "classic": lambda: {
        "Branin": _functions.branin(),
        "Goldstein-Price": _functions.goldstein_price(),
        "Hartmann-6": _functions.hartmann6(),
    },
    "shifted": lambda: {
        "Ackley-5": partial(_functions.ackley, 5),
        "Levy-5": partial(_functions.levy, 5),
        "Rastrigin-5": partial(_functions.rastrigin, 5),
        "Rosenbrock-5": partial(_functions.rosenbrock, 5),
    },
    "noisy": lambda: {
        "noisy Branin": _noisy(_functions.branin, 2.0),
        "noisy Hartmann-6": _noisy(_functions.hartmann6, 0.1),
    },
    "constrained": lambda: {
        "Gramacy": _kinds.gramacy(),
        "constrained Hartmann-6": _kinds.constrained_hartmann6(),
    },
    "objectives": lambda: {
        "ZDT1": _fronts.zdt1(),
        "ZDT2": _fronts.zdt2(),
        "DTLZ2": partial(_fronts.dtlz2, 4),
        "Branin-Currin": _fronts.branin_currin(),
    },
    "mixed": lambda: {
        "mixed Ackley": _kinds.ackley_mixed,
        "pressure vessel": _kinds.pressure_vessel(),
    },
    "fidelity": lambda: {
        "augmented Branin": _kinds.augmented_branin(),
        "augmented Hartmann-6": _kinds.augmented_hartmann6(),
    },
    "embedded": lambda: {
        "Branin in 30": partial(_hidden, _functions.branin, 30),
        "Hartmann-6 in 30": partial(_hidden, _functions.hartmann6, 30),
    },
}


def suite(*kinds: str) -> dict[str, Any]:
    """A few standard problems of each of these `kinds`, or of all. No optimum is at the centre.

    The kinds are "classic", "shifted", "noisy", "constrained", "objectives", "mixed", "fidelity"
    and "embedded".

    >>> list(jbo.problems.suite("constrained"))
    ['Gramacy', 'constrained Hartmann-6']
    """
    for kind in (kind for kind in kinds if not isinstance(kind, str) or kind not in _SUITES):
        raise ValueError(f"the kinds of suite are {list(_SUITES)}, not {kind!r:.80}")
    return {name: problem for kind in kinds or _SUITES for name, problem in _SUITES[kind]().items()}
