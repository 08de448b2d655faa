"""How much effort the CPU's compiler is asked for.

Unoptimised code compiles three times as fast and runs four times as slowly, so it wins for short
work. The choice is made from the program alone, never from a clock, so that a seed reproduces.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, get_opaque_trace_state

from jbo._core.control import on_any_mesh

_WORTH_OPTIMIZING = 1e10  # numbers written; about where the two costs balance
_CALLS = 64  # that a compilation is taken to serve
_FORMS_KEPT = 8
_TURNS = 6  # of one of our solvers' loops

# Before JAX 0.11, the newer emitters take twice as long to give slower code.
_EMITTERS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
QUICK, THOROUGH = ({**_EMITTERS, "xla_backend_optimization_level": level} for level in (0, 3))

with jax.core.eval_context():
    _OUTERMOST = get_opaque_trace_state()


class Program:
    """`jax.jit(function)`, optimised only if its work repays the wait.

    Under a transformation it is a plain `jit`, since only the outermost one may have options.
    """

    def __init__(
        self, function: Callable[..., Any], static_argnums: tuple[int, ...] = (), own: bool = True
    ) -> None:
        """Unless it is our `own`, it calls the user's function, which keeps their settings."""
        function = on_any_mesh(_precise(function) if own else function, static_argnums, auto=own)
        make = functools.partial(jax.jit, function, static_argnums=static_argnums)
        self._plain, self._static = make(), static_argnums
        self._known: dict[Any, float] = {}  # replaced whole, so that threads can share it
        self._quick, self._thorough = make(compiler_options=QUICK), make(compiler_options=THOROUGH)

    def __call__(self, *args: Any) -> Any:
        return self.jitted(*args)(*args)

    def jitted(self, *args: Any, calls: float = _CALLS) -> Any:
        """The `jit` that suits this many calls with `args`."""
        if not is_outermost_on_cpu():
            return self._plain
        return self._thorough if is_long(calls * self.work(*args)) else self._quick

    @property
    def thorough(self) -> Any:
        return self._thorough if is_outermost_on_cpu() else self._plain

    def trace(self, *args: Any) -> Any:
        return self._plain.trace(*args)

    def work(self, *args: Any, turns: int = _TURNS) -> float:
        """About how many numbers a call writes, if each `while_loop` takes `turns`."""
        leaves, structure = jax.tree.flatten(args)
        shapes = tuple(getattr(leaf, "shape", None) for leaf in leaves)
        static = tuple(arg for i, arg in enumerate(args) if i in self._static)
        form, known = (turns, structure, shapes, static), self._known
        if form not in known:  # even a cached trace takes as long as a `tell`
            work = _work(self.trace(*args).jaxpr.jaxpr, turns)
            self._known = known = dict(list(known.items())[-_FORMS_KEPT:]) | {form: work}
        return known[form]


def program(*static_argnums: int, own: bool = True) -> Callable[[Callable[..., Any]], Program]:
    return functools.partial(Program, static_argnums=static_argnums, own=own)


def jit(*static: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A `jax.jit` for any mesh, at JAX's own effort."""
    return lambda function: jax.jit(on_any_mesh(_precise(function), static), static_argnums=static)


def _precise(function: Callable[..., Any]) -> Callable[..., Any]:
    """A user's kernel or features need exact products as much as ours do."""

    @functools.wraps(function)
    def wrapped(*args: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*args)

    return wrapped


def is_outermost_on_cpu() -> bool:
    return get_opaque_trace_state() == _OUTERMOST and jax.default_backend() == "cpu"


def is_long(work: float) -> bool:
    return work > _WORTH_OPTIMIZING


def programs_in(equation: Any) -> Iterator[Any]:
    """The branches, bodies and calls of one equation."""
    for parameter in equation.params.values():
        for inner in parameter if isinstance(parameter, tuple | list) else [parameter]:
            if isinstance(inner, Jaxpr | ClosedJaxpr):
                yield inner


def _work(jaxpr: Any, turns: int) -> float:
    def of(equation: Any) -> float:
        inner = [_work(part, turns) for part in programs_in(equation)]
        if not inner:
            return sum(math.prod(getattr(out.aval, "shape", ())) for out in equation.outvars)
        repeats = {"scan": equation.params.get("length"), "while": turns}
        return repeats.get(equation.primitive.name, 1) * max(inner)

    return sum(map(of, jaxpr.eqns))
