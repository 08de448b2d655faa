"""A loop of unknown length that can be differentiated in reverse."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jbo._core import control
from jbo._core.compilation import precise
from jbo._core.modes import unchecked
from jbo._core.pytree import select
from jbo._core.sizes import batch_max

T = TypeVar("T")


def while_loop(condition: Callable[[T], Array], body: Callable[[T], T], carry: T, most: int) -> T:
    """`lax.while_loop`, known to end within `most` turns. Only its derivative scans them all."""
    carry = control.varying_like(carry, lambda: (condition(carry), body(carry)))
    goes_on, tested = _opened(*jax.make_jaxpr(condition, return_shape=True)(carry))
    turn, used = _opened(*jax.make_jaxpr(body, return_shape=True)(carry))
    return _loop(goes_on, turn, most, (tested, used), carry)


def _opened(traced: Any, out: Any) -> tuple[Callable[..., Any], list[Any]]:
    """A derivative rule may run once the trace has ended, so it can close over no array at all."""
    program, structure = traced.jaxpr, jax.tree.structure(out)

    def opened(constants: list[Any], carry: Any) -> Any:
        leaves = jax.core.eval_jaxpr(program, constants, *jax.tree.leaves(carry))
        return jax.tree.unflatten(structure, leaves)

    return opened, list(traced.consts)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _loop(goes_on: Any, turn: Any, most: int, constants: Any, carry: T) -> T:
    return control.while_loop(partial(goes_on, constants[0]), partial(turn, constants[1]), carry)


@partial(_loop.defjvp, symbolic_zeros=True)
@unchecked
@precise
def _loop_jvp(goes_on: Any, turn: Any, most: int, primals: Any, tangents: Any) -> Any:
    leaves, structure = jax.tree.flatten(primals)
    moving = {i: t for i, t in enumerate(jax.tree.leaves(tangents)) if type(t) is not SymbolicZero}

    def scanned(moved: dict[int, Array]) -> Any:
        constants, carry = jax.tree.unflatten(structure, (dict(enumerate(leaves)) | moved).values())

        @partial(jax.checkpoint, prevent_cse=False)  # so that only the carries are kept
        def step(carry: Any, _: None) -> tuple[Any, None]:
            active = goes_on(constants[0], carry)
            branches = [lambda: carry, lambda: select(active, turn(constants[1], carry), carry)]
            return control.switch(batch_max(jnp.int32(active)), branches), None

        return control.scan(step, carry, length=most)[0]

    return jax.jvp(scanned, ({i: leaves[i] for i in moving},), (moving,))
