"""The user's function, as the compiled loop calls it."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jbo._core.compilation import is_long, program
from jbo._core.modes import Modes, in_modes, raise_at_first_nan, users_modes
from jbo._core.pytree import Pytree, as_pytree, static, take, unshared
from jbo.loop._state import State
from jbo.rows._outcome import Outcome, as_outcome
from jbo.spaces._calling import called
from jbo.spaces._space import Space

_USE_STUDY = (
    "For an objective that JAX cannot trace, use jbo.Study(space).optimize(fn, budget=...)."
)


class _Fixed(Pytree):
    """An argument that JAX cannot trace, such as a function or a text. A new one recompiles."""

    value: Any = static()


def _is_array(leaf: Any) -> bool:
    if isinstance(leaf, np.generic | np.ndarray):
        return not isinstance(leaf, str)
    return isinstance(leaf, int | float | complex) or hasattr(leaf, "shape")


def _traceable(args: Any, in_model: bool = False) -> Any:
    """A model, such as one of equinox, branches on its plain flags and sizes, so those stay."""

    def is_model(node: Any) -> bool:
        return node is not args and callable(node) and not isinstance(node, Pytree | Partial)

    def of(node: Any) -> Any:
        if is_model(node) and not jax.tree_util.all_leaves([node]):
            return _traceable(node, True)
        is_setting = in_model and type(node) in (bool, int)
        return node if _is_array(node) and not is_setting else _Fixed(node)

    return jax.tree.map(of, args, is_leaf=is_model)


def _unwrapped(leaf: Any) -> Any:
    return leaf.value if isinstance(leaf, _Fixed) else leaf


class Objective(Pytree):
    fn: Callable[..., Any]
    args: tuple[Any, ...]
    has_key: bool = static()
    modes: Modes = static()

    @classmethod
    def of(cls, fn: Callable[..., Any], args: Any, has_key: bool) -> Self:
        if not callable(fn):
            raise TypeError(f"fn must be a function of one point, not {fn!r:.80}")
        if not isinstance(args, tuple | list):
            raise TypeError(f"args must be a tuple, such as (data,), not {type(args).__name__}")
        return unshared(cls(as_pytree(fn), _traceable(tuple(args)), bool(has_key), users_modes()))

    def __call__(self, space: Space, x: Any, key: Array) -> Outcome:
        args = jax.tree.map(_unwrapped, self.args, is_leaf=lambda node: isinstance(node, _Fixed))
        try:
            with in_modes(self.modes):
                returned = called(space, lambda x: self.fn(x, *[key] * self.has_key, *args), x)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(
                f"fn cannot be traced ({type(error).__name__}). {_USE_STUDY}"
            ) from error
        except FloatingPointError:
            raise
        except Exception as error:
            error.add_note(f"jbo was tracing fn. {_USE_STUDY}")
            raise
        return jax.tree.map(jnp.asarray, as_outcome(returned))

    def outcome_like(self, space: Space) -> Outcome:
        return _anywhere.trace(self, space).out_info

    def is_dear(self, state: State) -> bool:
        """Of the user's code we must expect long loops, and dearer arithmetic than our own."""
        return is_long(10 * state.capacity * _anywhere.work(self, state.space, turns=10**5))

    def point_at_nan(self, state: State, first_trial: int) -> None:
        told = state.rows.told
        failed = np.isnan(np.hstack([told["value"], told["constraints"]])).any(axis=1)
        for trial in first_trial + np.flatnonzero(failed[first_trial : int(state.num_trials)])[:1]:
            x, key = take(state.rows.x, trial), jax.random.fold_in(state.keys[2], trial)
            raise_at_first_nan(
                partial(self, state.space, x, key), f"fn gave NaN in trial {trial}, at {x}"
            )


@program(own=False)
def _anywhere(objective: Objective, space: Space) -> Outcome:
    return objective(
        space, space.decode(jnp.zeros(space.dim), jnp.zeros((), int)), jax.random.key(0)
    )
