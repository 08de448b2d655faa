"""Ask on the host: compile only what this step needs, and the next thing while the user works."""

import atexit
import contextlib
import dataclasses
import logging
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from jbo._core.compilation import program
from jbo._core.sizes import Sizes, padded_size
from jbo.host._on_host import capacity_for, on_host
from jbo.host._trials import RowCache, TrialRecord, state_of
from jbo.loop import _ask_tell
from jbo.loop._ask_tell import Order, Trials, asks_in
from jbo.loop._faults import reported
from jbo.loop._state import State
from jbo.plugins import Plugins, implied_by
from jbo.rows._rows import Status
from jbo.strategies._design import design_size, is_designing

_LEAD = 64  # trials for each worker, in which the next capacity has to compile
_BUSY: set[threading.Thread] = set()
_logger = logging.getLogger("jbo")


@dataclasses.dataclass
class _Problem:
    """The threads that compile for one form of state. They stop once this is dropped."""

    structure: Any
    compilers: dict[Any, threading.Thread] = dataclasses.field(default_factory=dict)


class Precompiler:
    """Call it under `on_host`, from one thread at a time. What it prepares changes no result."""

    def __init__(self) -> None:
        self._problem = _Problem(None)
        self._last_thread: int | None = None
        self._most_pending = 0
        self._rows = RowCache()

    def expect(self, pending: int) -> None:
        """That many will be in flight, so that no program is needed for fewer."""
        self._most_pending = pending

    def ask(
        self, trials: Sequence[TrialRecord], like: State, count: int, order: Order
    ) -> tuple[State, Trials, np.ndarray]:
        """`jbo.ask` of these trials' state, which it does not add to; and the points' codes."""
        state = state_of(trials, like, count, self._rows)
        counts = np.bincount(state.rows.status, minlength=len(Status)).tolist()
        own = getattr(state.strategy, "all_plugins", Plugins()).parts
        plugins = Plugins((*own, *order.plugins.parts, *implied_by(state.space, state.rows.told)))
        design, pending = _unfinished_design(state, plugins, counts), counts[Status.PENDING]
        rows = padded_size(len(trials), 32) if plugins.has_dear_rows else state.capacity
        sizes = Sizes.exactly(min(rows, state.capacity), pending := self._allowed(pending))
        # A space that keeps changing has no use for what comes next, nor a process that asks once.
        is_first, structure = self._problem.structure is None, jax.tree.structure((state, order))
        is_steady = not is_first and self._problem.structure == structure
        self._problem = self._problem if is_steady else _Problem(structure)
        if design is not None and (is_first or is_steady):
            self._prepare(lambda: state, count, sizes, order)
        elif design is None and (compiler := self._problem.compilers.get(_key(count, sizes))):
            compiler.join()
        arguments = state, count, sizes.replace(designing=design), order
        memory, faults, asked, codes = propose.search(*arguments, calls=asks_in(state, count))
        after = reported(state.replace(memory=memory, faults=np.asarray(faults)))
        is_filling = counts[Status.EMPTY] <= _LEAD * (count + pending)
        if is_steady and design is None and is_filling and not plugins.has_dear_rows:
            larger = capacity_for(state.capacity + 1)
            grown = partial(state_of, trials, after, larger - len(trials))
            self._prepare(grown, count, Sizes.exactly(larger, pending), order)
        return after, asked, np.asarray(codes)

    def _allowed(self, pending: int) -> int:
        """Among threads, whose order is chance already, a lull is not worth another program."""
        last, self._last_thread = self._last_thread, threading.get_ident()
        if last not in (None, self._last_thread):
            self._most_pending = max(self._most_pending, pending)
        return max(self._most_pending, pending)

    def _prepare(self, make: Callable[[], State], count: int, sizes: Sizes, order: Order) -> None:
        if _key(count, sizes) in self._problem.compilers or not threading.main_thread().is_alive():
            return
        problem = weakref.ref(self._problem)

        def is_wanted() -> bool:
            return problem() is not None and threading.main_thread().is_alive()

        def compile_() -> None:
            try:
                _BUSY.add(compiler)
                with on_host():
                    arguments = (state := make()), count, sizes, order
                    step: Any = is_wanted() and propose.jitted(
                        *arguments, calls=asks_in(state, count)
                    )
                    traced: Any = is_wanted() and step.trace(*arguments)
                    lowered: Any = is_wanted() and traced.lower()
                    if is_wanted():
                        lowered.compile()  # into JAX's own caches
            except Exception:  # the ask that needs this program will raise the same
                _logger.debug("could not compile ahead", exc_info=True)
            finally:
                _BUSY.discard(compiler)

        # Not a daemon, since a process that ends while XLA is at work may crash.
        compiler = threading.Thread(target=compile_, name="jbo compiler", daemon=False)
        compiler.start()
        self._problem.compilers[_key(count, sizes)] = compiler


@program(1)
def propose(state: State, count: int, sizes: Sizes, order: Order) -> tuple[Any, ...]:
    """Only what is new, since the rows would be copied out for nothing."""
    after, trials, _ = _ask_tell.propose(state, count, sizes, order)
    return after.memory, after.faults, trials, after.rows.code[trials.id]


@atexit.register
def _outwait_compilers() -> None:
    """Python's own wait for threads gives way to Ctrl-C, and XLA would then abort the process."""
    while _BUSY.intersection(threading.enumerate()):  # a forked child has none of them
        with contextlib.suppress(KeyboardInterrupt):
            time.sleep(0.01)


def _key(count: int, sizes: Sizes) -> Any:
    return count, sizes.rows, sizes.pending


def _unfinished_design(state: State, plugins: Plugins, counts: list[int]) -> int | None:
    """Its size, for a strategy that says so. `after_design` checks it."""
    planned = getattr(state.strategy, "num_initial", ())
    if not isinstance(planned, int | None):
        return None
    live = sum(counts[s] for s in (Status.DONE, Status.FAILED, Status.PENDING))
    size = design_size(planned, plugins)
    return size if is_designing(size, live, counts[Status.DONE]) else None
