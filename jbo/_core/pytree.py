"""The immutable pytree that every setting, posterior and state in jbo is."""

import abc
import dataclasses
import inspect
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform, get_origin

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

T = TypeVar("T")
STATIC = {"static": True}


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Declare a field that is no array: a size, a flag or a function. A new value recompiles.

    >>> class Powers(jbo.Pytree):
    ...     degree: int = jbo.static(default=2)
    >>> jax.tree.leaves(Powers(degree=3))
    []
    """
    return dataclasses.field(default=default, metadata=STATIC)


def _static_fields(cls: Any) -> list[str]:
    """With inherited flags such as `log_scale`, which a subclass may well annotate as fields."""
    annotations = (pair for base in cls.__mro__ for pair in inspect.get_annotations(base).items())
    flags = {name for name, kind in annotations if get_origin(kind) is ClassVar}
    return [f.name for f in dataclasses.fields(cls) if f.metadata.get("static") or f.name in flags]


@dataclass_transform(
    frozen_default=True, eq_default=False, field_specifiers=(static, dataclasses.field)
)
class Pytree(abc.ABC):  # noqa: B024
    """A frozen dataclass that JAX can trace. Subclass it and annotate the fields.

    Pass `kw_only=True` beside the base class for keyword-only fields.

    >>> class Line(jbo.Pytree):
    ...     slope: float = 1.0
    >>> jax.tree.map(lambda leaf: 2 * leaf, Line(slope=3.0))
    Line(slope=6.0)
    """

    static_fields: ClassVar[list[str]] = []
    traced_fields: ClassVar[list[str]] = []

    def __init_subclass__(cls, *, kw_only: bool = False) -> None:
        super().__init_subclass__()
        generate_init = "__init__" not in vars(cls)
        dataclasses.dataclass(
            init=generate_init, repr=False, eq=False, frozen=True, kw_only=kw_only
        )(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        fixed = cls.static_fields = _static_fields(cls)
        traced = cls.traced_fields = [field.name for field in fields if field.name not in fixed]
        names = fixed + traced

        read = attrgetter(*names, "__class__", "__class__")  # twice, so that it gives a tuple

        def flatten(node: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
            values = read(node)
            return values[len(fixed) : -2], values[: len(fixed)]

        def with_keys(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
            children, settings = flatten(node)
            return list(zip(map(jax.tree_util.GetAttrKey, traced), children, strict=True)), settings

        def unflatten(settings: tuple[Any, ...], children: Iterable[Any]) -> Any:
            # JAX rebuilds trees around placeholders, which `__init__` would refuse.
            node = object.__new__(cls)
            vars(node).update(zip(names, [*settings, *children], strict=True))
            return node

        # Not `register_dataclass`: on JAX 0.10, classes with equal fields then share jit entries.
        jax.tree_util.register_pytree_with_keys(cls, with_keys, unflatten, flatten)

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(shown)})"

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. The new values are not checked."""
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(f"{type(self).__name__} has no field {sorted(unknown)[0]!r}")
        copy = object.__new__(type(self))
        vars(copy).update(vars(self) | changes)
        return copy

    def _set(self, **fields: Any) -> None:
        """Assign in place: for constructors only."""
        vars(self).update(fields)


class Function(Pytree):
    """A plain function, held as a pytree without leaves."""

    function: Callable[..., Any] = static()

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


class Signed(Pytree):
    """`sign · function`."""

    function: Callable[..., Any]
    sign: Any

    def __call__(self, x: Any) -> Any:
        return self.sign * self.function(x)


def as_pytree(function: Callable[..., Any]) -> Callable[..., Any]:
    """A callable that can be an argument of a jitted function, with any that it holds."""
    if not any(map(callable, jax.tree.leaves(function))):
        return function
    return jax.tree.map(lambda leaf: Function(leaf) if callable(leaf) else leaf, function)


def with_float_settings(tree: T) -> T:
    """So that `weight=2` in a user's own component compiles nothing after `weight=2.0`."""
    return jax.tree.map(lambda x: np.array(float(x)) if type(x) in (int, float) else x, tree)


def unshared(tree: T) -> T:
    """With copies of its NumPy arrays: JAX remembers an array's precision from its first trace."""
    return jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, tree)


def select(condition: Any, if_true: T, if_false: T) -> T:
    """`jnp.where` over two trees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def take(tree: T, index: Any) -> T:
    """Index the leading axis of every leaf. A traced scalar must not be negative."""

    def of(leaf: Any) -> Any:
        if isinstance(leaf, jax.core.Tracer) and getattr(index, "shape", None) == ():
            return lax.dynamic_index_in_dim(leaf, index, 0, False, allow_negative_indices=False)
        return leaf[index]

    return jax.tree.map(of, tree)
