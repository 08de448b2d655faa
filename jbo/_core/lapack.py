"""Factorisations and solves that are safe under `vmap` on a CPU.

jaxlib shares a batch of matrices out among its threads, and waits on one of those same threads.
So two batches at once can deadlock, and the compiler may run any two that are independent.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jbo._core.modes import unchecked


def _in_turn(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under `vmap` on a CPU, it takes one of its first argument's matrices at a time."""
    custom = jax.custom_batching.custom_vmap(lambda *args: function(*args))

    @custom.def_vmap
    def rule(size: int, batched: Any, *args: Array) -> tuple[Any, Any]:
        together = jax.vmap(function, [0 if is_batched else None for is_batched in batched])

        def apart(*args: Array) -> Any:
            rows = {i: arg for i, arg in enumerate(args) if batched[i]}
            return lax.map(lambda row: custom(*(dict(enumerate(args)) | row).values()), rows)

        if batched[0]:
            found = lax.platform_dependent(*args, cpu=apart, default=together)
        else:
            found = _in_turn(together)(*args)  # an outer `vmap` may yet have many matrices
        return found, jax.tree.map(lambda _: True, found)

    return custom


# These two have no derivatives of their own.
cholesky_of = _in_turn(partial(lax.linalg.cholesky, symmetrize_input=False))
qr_of = _in_turn(lambda matrix: tuple(jnp.linalg.qr(matrix)))
_solve = partial(lax.linalg.triangular_solve, left_side=True, lower=True)
_SOLVERS = {way: _in_turn(partial(_solve, transpose_a=way == "T")) for way in "NT"}


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def solve(root: Array, b: Array, way: str) -> Array:
    """`root⁻¹ b` for a lower-triangular `root`; or if `way` is "T" and not "N", `root⁻ᵀ b`."""
    return _SOLVERS[way](root, b)


def solve_tangent(root: Array, b: Array, way: str) -> Array:
    """The same in a derivative's rule, where it has to be transposed."""
    solvers = (lambda _, v, w=w: _SOLVERS[w](root, v) for w in ("NT" if way == "N" else "TN"))
    return lax.custom_linear_solve(partial(_times, root, way), b, *solvers)


def _times(root: Array, way: str, v: Array) -> Array:
    return jnp.matmul(jnp.tril(root) if way == "N" else jnp.tril(root).T, v, precision="highest")


@partial(solve.defjvp, symbolic_zeros=True)
@unchecked
def _solve_jvp(way: str, primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple:
    (d_root, db), x = tangents, solve(*primals, way)
    terms = [] if isinstance(db, SymbolicZero) else [db]
    terms += [] if isinstance(d_root, SymbolicZero) else [-_times(d_root, way, x)]
    return x, solve_tangent(primals[0], sum(terms[1:], terms[0]), way)
