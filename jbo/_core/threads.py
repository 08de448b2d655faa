"""One BLAS thread while jbo computes: on its small matrices, more threads only get in the way."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_owner = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, and only the thread that set it may lift it.

    So of calls that overlap, the first sets and lifts it, and the others leave it alone.
    """
    with ExitStack() as held:
        if _owner.acquire(blocking=False):
            held.callback(_owner.release)
            # One that another caller is holding to 1 is theirs to restore.
            for library in _libraries().lib_controllers:
                if (count := library.num_threads) != 1:
                    held.callback(library.set_num_threads, count)
                    library.set_num_threads(1)
        yield


@functools.cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (JAX's LAPACK, which it would load only when it compiles)

    return ThreadpoolController().select(user_api="blas")
