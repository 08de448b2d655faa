"""Ask on the host: compile only what this step needs, and the next thing while the user works."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jbo._core.sizes import Sizes
from jbo._core.threads import one_blas_thread
from jbo.host._float64 import capacity_for, in_float64
from jbo.loop._ask_tell import propose, settled
from jbo.loop._records import Status, Trials
from jbo.loop._state import State
from jbo.strategies._design import NUM_INITIAL, is_designing

_LEAD = 64  # trials for each worker, in which the next capacity has to compile
_logger = logging.getLogger("jbo")


class Asker:
    """Call it under `in_float64`, from one thread at a time. What it prepares changes no result."""

    def __init__(self, *, aux: bool = False) -> None:
        self._aux = aux
        self._last_thread: int | None = None
        self._most_pending = 0
        self._compilers: dict[Any, threading.Thread] = {}

    def ask(
        self, state: State, count: int, index: int | None, grown: Callable[[int], State]
    ) -> tuple[State, Trials]:
        """`grown(capacity)` makes a larger state as its owner will, and so compiles that too."""
        counts = np.bincount(state.table.status, minlength=len(Status)).tolist()
        design, pending = _unfinished_design(state, counts), self._allowed(counts[Status.PENDING])
        shown, sizes = self._shown(state), Sizes.exactly(state.capacity, pending)

        def key(sizes: Sizes) -> Any:
            return jax.tree.structure((shown, sizes)), count

        if design is None and (compiler := self._compilers.get(key(sizes))):
            compiler.join()
        with one_blas_thread():
            after, trials, _ = propose(shown, count, sizes.replace(designing=design), index)
            after = settled(after.replace(table=after.table.replace(aux=state.table.aux)), state)

        def prepare(sizes: Sizes, make: Callable[[], State]) -> None:
            if key(sizes) not in self._compilers:
                self._compilers[key(sizes)] = _in_background(
                    lambda: (self._shown(make()), count, sizes, index)
                )

        if self._last_thread is not None:  # a process that asks once should not wait to end
            if design is not None:
                prepare(sizes, lambda: state)
            elif counts[Status.EMPTY] <= _LEAD * (count + pending):
                larger = capacity_for(state.capacity + 1)
                prepare(Sizes.exactly(larger, pending), lambda: grown(larger))
        self._last_thread = threading.get_ident()
        return after, trials

    def _allowed(self, pending: int) -> int:
        """Among threads, whose order is chance already, a lull is not worth another program."""
        if self._last_thread not in (None, threading.get_ident()):
            self._most_pending = max(self._most_pending, pending)
        return max(self._most_pending, pending)

    def _shown(self, state: State) -> State:
        """Unless `aux` was declared, it is withheld, so that its arrival compiles nothing."""
        return state if self._aux else state.replace(table=state.table.replace(aux=None))


def _unfinished_design(state: State, counts: list[int]) -> int | None:
    live = sum(counts[s] for s in (Status.DONE, Status.FAILED, Status.PENDING))
    size = getattr(state.strategy, "num_initial", ())
    size = NUM_INITIAL if size is None else size
    return size if isinstance(size, int) and is_designing(size, live, counts[Status.DONE]) else None


def _in_background(arguments: Callable[[], tuple[Any, ...]]) -> threading.Thread:
    """A thread that leaves `propose(*arguments())` in JAX's caches, unless the process ends."""

    def compile_() -> None:
        wanted = threading.main_thread().is_alive
        try:
            with in_float64():
                given = arguments()
                traced = wanted() and propose.jitted(*given).trace(*given)
                lowered = wanted() and traced.lower()
                if wanted():
                    lowered.compile()
        except Exception:  # the ask that needs this program will raise the same
            _logger.debug("could not compile ahead", exc_info=True)

    # Not a daemon, since a process that ends while XLA is at work may crash.
    thread = threading.Thread(target=compile_, name="jbo compiler", daemon=False)
    thread.start()
    return thread
