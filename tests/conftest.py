"""A test's own small programs run once, so they are compiled as jbo compiles its short ones.

jbo's programs name their own effort, and are tested as they ship. `make docs` runs without this.
"""

import gc
import os

from jbo._core.compilation import QUICK

_FLAGS = " ".join(f"--{name}={str(value).lower()}" for name, value in QUICK.items())
_FLAGS += " --xla_cpu_parallel_codegen_split_count=1"  # each core has a worker already
os.environ.setdefault("XLA_FLAGS", _FLAGS)
gc.set_threshold(100_000)  # tracing makes many objects, and little garbage
