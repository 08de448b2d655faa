"""One run of a benchmark: a strategy from a stack, on a problem from several stacks."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import control
from jbo._core.pareto import hypervolume_so_far
from jbo._core.pytree import Pytree, static, take
from jbo.loop._result import Result
from jbo.loop._run import minimize
from jbo.problems import Problem
from jbo.rows._outcome import as_outcome, read_outcome
from jbo.spaces._calling import called
from jbo.strategies import Strategy


class Run(Pytree):
    """The stacks of `problems` may differ in their functions, which are branches of one program."""

    problems: tuple[Problem, ...]
    strategies: Strategy
    budget: int = static()
    batch_size: int = static()

    def __call__(self, which: dict[str, Array]) -> tuple[Array, Array, Array]:
        """The least loss and the cost so far, each (budget,), and whether the run is sound."""
        problem = _OneOf([_row(stack, which["row"]) for stack in self.problems], which["stack"])
        found = minimize(
            problem,
            problem.get(lambda one: one.space),
            key=jax.random.key(which["seed"]),
            budget=self.budget,
            strategy=_row(self.strategies, which["strategy"]),
            batch_size=self.batch_size,
            has_key=True,
        )
        return _best_so_far(found, problem), jnp.cumsum(found.history.cost), found.ok


def _row(stack: Any, row: Array) -> Any:
    """A lone one is not indexed by the run, so that the lanes of an accelerator share it."""
    return jax.tree.map(lambda leaf: take(leaf, row if len(leaf) > 1 else 0), stack)


class _OneOf(Pytree):
    problems: list[Problem]
    index: Array

    def get(self, part: Any) -> Any:
        return control.switch(self.index, [partial(part, one) for one in self.problems])

    def __call__(self, x: Any, key: Array | None = None) -> Any:
        def outcome(one: Problem) -> Any:
            returned = called(one.space, partial(one, key=key), x)
            return jax.tree.map(jnp.asarray, as_outcome(returned))

        return self.get(outcome)


def _best_so_far(found: Result, problem: _OneOf) -> Array:
    """Of the true values of feasible trials at the upper level. A hypervolume is negated."""
    state, rows = found.state, found.state.rows
    values = rows.told["value"]
    if any(one.noise is not None for one in problem.problems):
        values = lax.map(lambda x: read_outcome(problem(x), state.schema, ())["value"][0], rows.x)
    counts = rows.feasible & state.space.is_at_goal(rows.unit) & jnp.isfinite(values).all(axis=1)
    values = jnp.where(counts[:, None], values, jnp.inf)
    if values.shape[1] == 1:
        return lax.cummin(values[:, 0])
    return lax.cummin(-hypervolume_so_far(-values, -problem.get(lambda one: one.reference)))
