"""Clocks, fresh processes and Markdown tables. Pinning and peak memory need Linux."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_CHILD = """
import importlib, json, pathlib, sys
module, name, arguments, answer = sys.argv[1:]
found = getattr(importlib.import_module(module), name)(*json.loads(arguments))
pathlib.Path(answer).write_text(json.dumps(found))
"""


def timed(function, *arguments):
    """What `function` returns, and the seconds it took."""
    start = time.perf_counter()
    found = function(*arguments)
    return found, time.perf_counter() - start


def seconds(function, *arguments):
    return timed(function, *arguments)[1]


def fastest(function, *arguments, repeats=3):
    return min(seconds(function, *arguments) for _ in range(repeats))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_new_process(function, *arguments, cores=None, **environment):
    """What `function` returns in a fresh interpreter, pinned to `cores` of them if given."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    module = sys.modules[function.__module__].__spec__.name
    with tempfile.NamedTemporaryFile() as answer:
        call = [module, function.__name__, json.dumps(arguments), answer.name]
        command = ["taskset", "-c", allowed, sys.executable, "-c", _CHILD, *call]
        subprocess.run(command, env=os.environ | environment, check=True)
        return json.loads(Path(answer.name).read_text())


def row(*cells):
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def header(*names):
    row(*names)
    print("|" + "---|" * len(names))
