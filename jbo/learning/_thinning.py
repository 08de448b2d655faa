"""Which rows the default model reads, once there are too many for a cost of n³."""

import jax.numpy as jnp
from jax import Array, lax

from jbo._core import control
from jbo._core.pareto import times_beaten
from jbo._core.statistics import is_feasible
from jbo.learning._observations import CONSTRAINT, OBJECTIVE, Observations

MOST_ROWS = 1024
_MOST_READINGS = 4096  # of values and derivatives together


def most_rows_of(seen: Observations, most: int) -> int:
    width = 1 if seen.gradients is None else 1 + sum(seen.space.widths)
    return max(min(most, _MOST_READINGS // width), 16)


def thinned(seen: Observations, size: int) -> Observations:
    """The best quarter and the latest eighth; then, one by one, the row furthest from those kept.

    So the model stays sharp where it matters, learns from each new result, and has no blind spot.
    """
    inputs, rows = lax.stop_gradient(seen.space.embed(seen.x)), jnp.arange(len(seen.x))
    finished = seen.mask.any(axis=1) | seen.failed
    best = lax.top_k(-_rank(seen), size // 4)[1]
    latest = lax.top_k(jnp.where(finished, rows, -1), size // 8)[1]
    is_first = finished & jnp.zeros_like(finished).at[jnp.append(best, latest)].set(True)

    def keep(gaps: Array, _: Array) -> tuple[Array, Array]:
        row = jnp.argmax(jnp.where(is_first & (gaps >= 0), jnp.inf, gaps))
        gaps = jnp.minimum(gaps, jnp.sum((inputs - inputs[row]) ** 2, axis=1))
        return gaps.at[row].set(-2), row

    gaps = jnp.where(finished, jnp.finfo(inputs.dtype).max, -1)  # and -2, once a row is kept
    kept = jnp.sort(control.scan(keep, gaps, rows[:size])[1])
    return seen.with_rows(lambda column: column[kept])


def _rank(seen: Observations) -> Array:
    """By how many feasible results beat it. The infeasible come after all those."""
    gains, done = seen.gains[:, seen.span(OBJECTIVE)], seen.done
    gains = jnp.where(seen.mask[:, seen.span(OBJECTIVE)], gains, -jnp.inf)
    feasible = is_feasible(-seen.gains[:, seen.span(CONSTRAINT)], done)
    return times_beaten(gains, feasible) + len(gains) * ~feasible + len(gains) * ~done
