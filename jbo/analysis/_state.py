"""What one state's model says of the problem."""

from typing import Any

import numpy as np

from jbo._core.checks import is_concrete
from jbo._core.modes import with_blanks
from jbo.loop._diagnostics import total_effects
from jbo.loop._recommend import regret_bound_of
from jbo.loop._state import State, check_state, objective_of
from jbo.loop._surrogate import refitted


@with_blanks
def importance(state: State, *, objective: int | str = 0) -> dict[Any, Any]:
    """Each parameter's share of the variance of the surrogate's median, the greatest first.

    They are total Sobol indices, `E[(f(x) - f(x with xᵢ drawn again))²] / 2 Var f`, scaled to sum
    to 1, so an interaction counts for each parameter in it. All are 0 if the surrogate is flat.
    Points are uniform in the space. Under a trace the order is the space's.

    >>> space = {"a": jbo.spaces.Real(0, 1), "b": jbo.spaces.Real(0, 1)}
    >>> found = jbo.minimize(lambda x: x["a"] + 3 * x["b"], space, key=jax.random.key(0), budget=20)
    >>> {name: round(share, 1) for name, share in jbo.analysis.importance(found.state).items()}
    {'b': 0.9, 'a': 0.1}
    """
    check_state(state)
    effects = total_effects(state, refitted(state), objective_of(state, objective))
    shares = effects / (effects.sum() + (effects.sum() == 0))
    if not is_concrete(shares):
        return dict(zip(state.space.layout.groups, shares, strict=True))
    pairs = zip(state.space.layout.groups, np.asarray(shares).tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))


@with_blanks
def regret_bound(state: State) -> Any:
    """How much better than `recommend`'s point the optimum may be, in the objective's units.

    It is `max (μ + √β σ)` over the space, less `μ - √β σ` at that point, taken back through the
    warp, with `β = 2 log(d t² π² / 0.6)` after t results. Optuna's terminator has a fifth of
    this β, which held much less often. With the default model, it is at least what a plain one
    allows for a basin that has not been seen. It is infinite while nothing is feasible.
    docs/benchmarks.md says how often it holds.

    >>> space = jbo.spaces.Box([-1], [2])
    >>> found = jbo.minimize(lambda x: x @ x, space, key=jax.random.key(0), budget=20)
    >>> bool(jbo.analysis.regret_bound(found.state) < 0.05)
    True
    """
    check_state(state)
    if len(state.maximize) > 1:
        raise ValueError("with several objectives there is no best point, and so no regret")
    bound = regret_bound_of(state, refitted(state))
    return float(bound) if is_concrete(bound) else bound
