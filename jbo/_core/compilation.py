"""The edge of a compiled program: the compiler's effort, threads, precision and meshes.

Unoptimised code compiles sooner and runs more slowly (docs/sweeps.md has the ratios), so it wins
for short work. The choice is made from the program, never from a clock, so that a seed reproduces.
"""

import functools
import hashlib
import math
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, get_opaque_trace_state
from jax.sharding import PartitionSpec, auto_axes, get_abstract_mesh, use_abstract_mesh

from jbo._core.checks import is_concrete
from jbo._core.threads import one_blas_thread

_WORTH_OPTIMIZING = 1e10  # numbers written; about where the two costs balance
_CALLS = 64  # that a compilation is taken to serve
_FORMS_KEPT = 8
_TURNS = 6  # of one of our solvers' loops

# Before JAX 0.11, the newer emitters take twice as long to give slower code.
_EMITTERS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
QUICK, THOROUGH = ({**_EMITTERS, "xla_backend_optimization_level": level} for level in (0, 3))
# But the older ones may not vectorise these, which tells on long arrays, as fantasies are.
_DEAR, _LONG_ARRAY = {"erf", "erfc", "log", "log1p", "expm1", "pow", "sin", "cos", "tanh"}, 4096
_NEWER_EMITTERS = {"xla_backend_optimization_level": 3}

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
        function = _prepared(function, static_argnums, own)
        make = functools.partial(jax.jit, function, static_argnums=static_argnums)
        self._plain, self._static = make(), static_argnums
        self._known: dict[Any, float] = {}  # replaced whole, so that threads can share it
        self._quick, self._thorough = make(compiler_options=QUICK), make(compiler_options=THOROUGH)
        self._wide = None if own else make(compiler_options=_NEWER_EMITTERS)

    def __call__(self, *args: Any) -> Any:
        return self.jitted(*args)(*args)

    def search(self, *args: Any, calls: float = _CALLS, is_dear: Any = bool) -> Any:
        """A call that makes many small factorisations, and so holds BLAS to one thread.

        If the user's part of it `is_dear()`, it gets every effort, and keeps their threads.
        """
        if is_outermost_on_cpu() and is_dear():
            return self.thorough(*args)(*args)
        with one_blas_thread():
            return jax.block_until_ready(self.jitted(*args, calls=calls)(*args))

    def jitted(self, *args: Any, calls: float = _CALLS) -> Any:
        """The `jit` that suits this many calls with `args`."""
        if not is_outermost_on_cpu():
            return self._plain
        return self.thorough(*args) if is_long(calls * self.work(*args)) else self._quick

    def thorough(self, *args: Any) -> Any:
        """The `jit` that runs fastest with `args`. A step of our own is not worth the wait."""
        if not is_outermost_on_cpu():
            return self._plain
        if self._wide and any(map(_is_wide, equations_in(self.trace(*args).jaxpr))):
            return self._wide
        return self._thorough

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
    return lambda function: jax.jit(_prepared(function, static, True), static_argnums=static)


def _prepared(function: Callable[..., Any], static: tuple[int, ...], own: bool) -> Any:
    """`function`, on its arguments' explicit mesh. Our `own` gets exact products and free sharding.

    On explicit axes, JAX cannot `vmap` a solve with a shared matrix, or join on a constant.
    """

    @functools.wraps(function)
    def wrapped(*args: Any) -> Any:
        def of_traced(traced: dict[int, Any]) -> Any:
            return function(*(traced.get(i, arg) for i, arg in enumerate(args)))

        traced = {i: arg for i, arg in enumerate(args) if i not in static}
        mesh = get_abstract_mesh()
        if mesh.empty:
            meshes = (jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(traced))
            mesh = next((found for found in meshes if found.explicit_axes), mesh)
        with jax.default_matmul_precision("highest") if own else nullcontext():
            if not mesh.explicit_axes:
                return function(*args)
            replicated = auto_axes(of_traced, axes=mesh.explicit_axes, out_sharding=PartitionSpec())
            with use_abstract_mesh(mesh):
                return replicated(traced) if own else function(*args)

    return wrapped


def precise(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a derivative rule, which is traced outside its program."""

    @functools.wraps(function)
    def wrapped(*args: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*args)

    return wrapped


def is_outermost_on_cpu() -> bool:
    if get_opaque_trace_state() != _OUTERMOST:
        return False
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def is_long(work: float) -> bool:
    return work > _WORTH_OPTIMIZING


def programs_in(equation: Any) -> Iterator[Any]:
    """The branches, bodies and calls of one equation."""
    for parameter in equation.params.values():
        for inner in parameter if isinstance(parameter, tuple | list) else [parameter]:
            if isinstance(inner, Jaxpr | ClosedJaxpr):
                yield inner


def equations_in(jaxpr: Any) -> Iterator[Any]:
    """Every one, at any depth."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in programs_in(equation):
            yield from equations_in(inner)


def fingerprint(jaxpr: Any, *arrays: Any) -> str:
    """Of a traced program, what it closes over and some `arrays`: alike on every platform."""
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", str(jaxpr)).encode())
    for leaf in filter(is_concrete, [*arrays, *constants_in(jaxpr)]):
        is_key = jax.dtypes.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(leaf) if is_key else leaf)
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def constants_in(jaxpr: Any) -> Iterator[Any]:
    """Every array that a program closes over, which its text leaves out."""
    yield from getattr(jaxpr, "consts", ())
    atoms = [*(atom for equation in jaxpr.eqns for atom in equation.invars), *jaxpr.outvars]
    yield from (atom.val for atom in atoms if isinstance(atom, Literal))
    for equation in jaxpr.eqns:
        for inner in programs_in(equation):
            yield from constants_in(inner)


def numbers_written(equation: Any) -> int:
    return sum(math.prod(getattr(out.aval, "shape", ())) for out in equation.outvars)


def _is_wide(equation: Any) -> bool:
    return equation.primitive.name in _DEAR and numbers_written(equation) > _LONG_ARRAY


def _work(jaxpr: Any, turns: int) -> float:
    def of(equation: Any) -> float:
        inner = [_work(part, turns) for part in programs_in(equation)]
        if not inner:
            return numbers_written(equation)
        repeats = {"scan": equation.params.get("length"), "while": turns}
        return repeats.get(equation.primitive.name, 1) * max(inner)

    return sum(map(of, jaxpr.eqns))
