"""Measured tables, to be minimised, from the folder `JBO_DATA`: see docs/development.md."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.problems import data, families

BUDGET = 50


class Grid(NamedTuple):
    loss: np.ndarray  # an axis for each parameter
    ordered: tuple[bool, ...]  # for each axis: numbers in order, or labels


class Pool(NamedTuple):
    x: np.ndarray
    loss: np.ndarray


def _reaction(name, ordered):
    table = pd.read_csv(data.folder() / "reactions" / name)
    factors = table.columns.drop(["entry", "yield"], errors="ignore").tolist()
    yields = table.sort_values(factors)["yield"].to_numpy()
    return Grid(-yields.reshape(table[factors].nunique()), ordered)


def grids():
    networks = np.load(data.folder() / "fcnet" / "fcnet.npz")
    ordered = (False, False, True, True, True, True, False, True, True)
    return {
        "arylation": _reaction("direct_arylation.csv", (False, False, False, True, True)),
        "suzuki": _reaction("suzuki.csv", (False,) * 5),
    } | {
        f"fcnet_{task.split('_')[0]}": Grid(loss.astype(float), ordered)
        for task, loss in zip(networks["tasks"], networks["val_loss"], strict=True)
    }


def _material(name):
    """Higher is better in the file. Replicates are averaged."""
    table = pd.read_csv(data.folder() / "materials" / f"{name}.csv")
    rows = table.groupby(table.columns[:-1].tolist(), as_index=False).mean().to_numpy(float)
    return Pool(rows[:, :-1], -rows[:, -1])


def _in_16(x, loss):
    """With idle inputs, of which every third is a flag, as in the wider tuning spaces."""
    idle = np.random.default_rng(0).uniform(size=(len(x), 16 - x.shape[1]))
    idle[:, ::3] = idle[:, ::3].round()
    return Pool(np.hstack([x, idle]), loss)


def pools():
    networks, hpob = families.lcbench(data.folder()), families.hpob(data.folder())
    widest = [task for _, task in hpob if task[0].shape[1] == 8]
    return {
        "crossed_barrel": _material("crossed_barrel"),
        "p3ht": _material("p3ht"),
        **{f"lcbench_{i}": Pool(*networks[i][1]) for i in range(2)},
        **{f"hpob_{i}": Pool(*widest[i]) for i in range(2)},
        "lcbench_2_in_16": _in_16(*networks[2][1]),
        "hpob_2_in_16": _in_16(*widest[2]),
    }
