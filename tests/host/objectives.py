"""For workers in other processes, which must be able to import them."""

import os
import time
from pathlib import Path


def identity(x):
    return x["t"]


def picky(x):
    if x["t"] < 0.5:
        raise ArithmeticError(f"{x['t']} is too low")
    time.sleep(60 * (x["t"] > 0.8))
    return x["t"]


def fatal(folder, x):
    """It kills its process at 0.25 the first time, and at 0.75 every time."""
    with (Path(folder) / f"runs at {x['t']}").open("a") as runs:
        is_first = runs.tell() == 0
        runs.write("|")
    if x["t"] == 0.75 or (x["t"] == 0.25 and is_first):
        os.kill(os.getpid(), 9)
    time.sleep(0.2)
    return x["t"]


def training(x):
    logs = {"size": 2 * x["t"]}
    for epoch in range(1, x["epoch"] + 1):
        logs["loss"] = x["t"] + 1 / epoch
        yield logs
