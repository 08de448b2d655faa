"""One BLAS thread while jbo computes: on its small matrices, more threads only get in the way."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_mutex, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the process's, so the last thread to leave gives the user's own back."""
    global _holders
    with _mutex:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _mutex:
            _holders -= 1
            if not _holders:
                _limit.close()


@functools.cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (JAX's LAPACK, which it would load only when it compiles)

    return ThreadpoolController().select(user_api="blas")
