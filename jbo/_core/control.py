"""`lax`'s loops and branches, which also work on a mesh. Without one they add nothing.

There a value's type says along which axes it varies, and a constant varies along none. So a loop
that starts from a constant, or a branch that gives one, must be cast to the type of the others.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
from jax import Array, lax
from jax.sharding import PartitionSpec, get_abstract_mesh

T = TypeVar("T")


def while_loop(condition: Callable[[T], Array], body: Callable[[T], T], carry: T) -> T:
    if get_abstract_mesh().empty:
        return lax.while_loop(condition, body, carry)
    axes = _axes_of(lambda: (condition(carry), body(carry)))
    return lax.while_loop(condition, lambda c: _cast(body(c), axes), _cast(carry, axes))


def scan(body: Callable[[T, Any], Any], carry: T, xs: Any = None, **options: Any) -> tuple[T, Any]:
    if get_abstract_mesh().empty:
        return lax.scan(body, carry, xs, **options)

    def step(carry: T, x: Any) -> tuple[T, Any]:
        carry, y = body(carry, x)
        return _cast(carry, axes), y

    def first(leaf: Any) -> Array:  # there may be no rows to take it from
        return lax.full_like(leaf, 0, shape=leaf.shape[1:])

    axes = _axes_of(lambda: body(carry, jax.tree.map(first, xs))[0])
    return lax.scan(step, _cast(carry, axes), xs, **options)


def switch(index: Array, branches: Sequence[Callable[[], T]]) -> T:
    if get_abstract_mesh().empty:
        return lax.switch(index, branches)
    axes = _axes_of(lambda: (index, [branch() for branch in branches]))
    return lax.switch(index, [lambda branch=branch: _cast(branch(), axes) for branch in branches])


def varying_like(tree: T, others: Callable[[], Any]) -> T:
    """`tree`, cast to vary wherever any result of `others` does."""
    return _cast(tree, _axes_of(others))


def _axes_of(compute: Callable[[], Any]) -> frozenset[Any]:
    """Those of a `shard_map` along which any result varies."""
    if not get_abstract_mesh().manual_axes:
        return frozenset()
    results = jax.make_jaxpr(compute)().out_avals
    return frozenset().union(*(result.manual_axis_type.varying for result in results))


def _cast(tree: T, axes: frozenset[Any]) -> T:
    def cast(leaf: Any) -> Any:
        kind = jax.typeof(leaf)
        if explicit and kind.sharding.mesh.empty:  # or else `vmap` cannot shard its new axis
            leaf = jax.sharding.reshard(leaf, PartitionSpec())
        missing = tuple(axes - kind.manual_axis_type.varying)
        return lax.pcast(leaf, missing, to="varying") if missing else leaf

    explicit = get_abstract_mesh().explicit_axes
    return jax.tree.map(cast, tree) if axes or explicit else tree
