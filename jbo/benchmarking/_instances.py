"""Named problems as stacks of instances: one, or one for each seed."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbo._core.checks import check_type, is_concrete
from jbo._core.pytree import Pytree, static, take
from jbo.host._sweep import sweep
from jbo.loop._objective import Objective
from jbo.problems import Problem
from jbo.spaces._calling import called

_INSTANCE_STREAM = 1000


@contextmanager
def noting(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"In jbo.benchmark, that is {subject}.")
        raise


def stack_of(tree: Any) -> Any:
    return jax.tree.map(
        lambda leaf: (leaf if hasattr(leaf, "shape") else np.asarray(leaf))[None], tree
    )


@dataclasses.dataclass(frozen=True)
class Instances:
    """A `stack` of `count` problems, one or one for each seed, and the shapes of its `outcome`."""

    stack: Problem
    count: int
    outcome: Any

    @property
    def first(self) -> Problem:
        return take(self.stack, 0)

    @property
    def num_objectives(self) -> int:
        return _count_objectives(self.outcome)


def instances_of(
    problems: Mapping[Any, Any], seeds: np.ndarray, devices: Any
) -> dict[Any, Instances]:
    makers = {name: given for name, given in problems.items() if not isinstance(given, Problem)}
    for name in (name for name, maker in makers.items() if not callable(maker)):
        raise TypeError(
            f"problems[{name!r}] must be a jbo.problems.Problem, or a function from a key to one, "
            f"not {makers[name]!r:.80}"
        )
    draw = _Draw(tuple(makers), tuple(makers.values()))
    drawn = sweep(draw, seeds, devices=devices, progress=False) if makers else ()
    stacks, found = dict(zip(makers, drawn, strict=True)), {}
    for name, problem in problems.items():
        with noting(f"the problem {name!r}"):
            stack = stacks[name] if name in stacks else stack_of(problem.replace(minimizer=None))
            count = len(seeds) if name in stacks else 1
            found[name] = Instances(stack, count, _checked_outcome(take(stack, 0)))
    return found


def _checked_outcome(problem: Problem) -> Any:
    problem.space.check_precision()
    outcome = Objective.of(problem, (), has_key=True).outcome_like(problem.space)
    count = _count_objectives(outcome)
    if getattr(problem.reference, "shape", None) != ((count,) if count > 1 else None):
        raise ValueError(
            f"the function gives {count} value(s), and the reference is {problem.reference}: "
            "several objectives need a reference for each, and one needs none"
        )
    if (problem.minimum if count > 1 else problem.hypervolume) is not None:
        raise ValueError("one objective has a minimum, and several have a hypervolume")
    return outcome


def _count_objectives(outcome: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(outcome.value))


class _Draw(Pytree):
    """From a seed to its instance of each problem."""

    names: tuple[Any, ...] = static()
    makers: tuple[Any, ...] = static()

    def __call__(self, seed: Array) -> list[Problem]:
        key = jax.random.fold_in(jax.random.key(seed), _INSTANCE_STREAM)
        return [
            _made(name, maker, key) for name, maker in zip(self.names, self.makers, strict=True)
        ]


def _made(name: Any, maker: Any, key: Array) -> Problem:
    with noting(
        f"the problem {name!r}, which is taken as a traceable function from a key to a Problem"
    ):
        problem = maker(key=key) if "key" in inspect.signature(maker).parameters else maker(key)
        check_type(problem, Problem, "what it returns")
        return problem.replace(function=_unclosed(problem), minimizer=None)


class _Traced(Pytree):
    """A function that closed over its instance's arrays, with those as leaves."""

    program: Any = static()
    returns: Any = static()
    arrays: list[Any]

    def __call__(self, x: Any) -> Any:
        outputs = jax.core.eval_jaxpr(self.program, self.arrays, *jax.tree.leaves(x))
        return jax.tree.unflatten(self.returns, outputs)


def _unclosed(problem: Problem) -> Callable[[Any], Any]:
    space = problem.space
    x = space.decode(jnp.zeros(space.dim), jnp.zeros((), int))
    trace: Any = partial(jax.make_jaxpr, return_shape=True)
    closed, _ = trace(lambda function, x: called(space, function, x))(problem.function, x)
    if is_concrete(closed.consts):
        return problem.function
    closed, shapes = trace(lambda x: called(space, problem.function, x))(x)
    return _Traced(closed.jaxpr, jax.tree.structure(shapes), list(closed.consts))
