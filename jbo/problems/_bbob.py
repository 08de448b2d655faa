"""COCO's noiseless suite, from the bbobax package."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jbo._core.checks import as_count, as_key
from jbo._core.modes import unchecked
from jbo._core.pytree import Pytree, static
from jbo.problems._problem import Problem, floored
from jbo.spaces import Box


def bbob_classes() -> list[Any]:
    try:
        import bbobax  # an extra, so not at import
    except ModuleNotFoundError as error:
        error.add_note('The BBOB functions need an extra: pip install "jbo[benchmark]"')
        raise
    return list(bbobax.BBOB_PROBLEMS.values())


def check_number(function: int) -> int:
    if as_count(function, "function") > 24:
        raise ValueError(f"BBOB's functions are numbered from 1 to 24, not {function}")
    return int(function)


class _Instance(Pytree):
    definition: type = static()
    params: Any

    def __call__(self, x: Array) -> Array:
        with jax.default_matmul_precision("highest"):
            return self.definition(len(x)).evaluate(self.params.key, x, self.params).fitness


@unchecked
def bbob(function: int, dim: int = 5, *, key: Array) -> Problem:
    """BBOB's `function`, from 1 to 24, on [-5, 5]. The `key` draws its optimum and its rotations.

    The minimum is 0. The definitions are those of the `bbobax` package, which follows Hansen,
    Finck, Ros and Auger (INRIA report 6829), and is in the extra `benchmark`.

    >>> problem = jbo.problems.bbob(8, dim=5, key=jax.random.key(0))
    >>> float(problem(problem.minimizer))
    0.0
    """
    definition, dim = bbob_classes()[check_number(function) - 1], as_count(dim, "dim", minimum=2)
    # Otherwise one key would put most functions' optima in one place.
    params = definition(dim).sample(jax.random.fold_in(as_key(key), function))
    return floored(_Instance(definition, params), Box(np.full(dim, -5), 5), 0, params.x_opt)
