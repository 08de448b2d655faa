"""Which problems and strategies can share a program."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbo._core.pytree import with_float_settings
from jbo.benchmarking._instances import Instances, noting, stack_of
from jbo.benchmarking._run import Run
from jbo.host._sweep import Sweep
from jbo.strategies import Strategy

_MAX_HYPERVOLUME_WORK = 10**10


def plans(
    problems: dict[Any, Instances],
    strategies: Mapping[Any, Strategy],
    seeds: np.ndarray,
    budget: int,
    batch_size: int,
    devices: Any,
) -> Iterator[tuple[tuple[np.ndarray, ...], Sweep]]:
    """A sweep for each shape of problem and of strategy, and the places of its runs."""
    names, instances = list(problems), list(problems.values())
    labels, settings = list(strategies), with_float_settings(list(strategies.values()))
    for group in _alike([(one.first.space, one.outcome) for one in instances]):
        members, on = [instances[i] for i in group], f"on {[names[i] for i in group]!s:.200}"
        if budget ** members[0].num_objectives > _MAX_HYPERVOLUME_WORK:
            raise ValueError(f"the hypervolumes {on} are over the limit: budget^objectives <= 1e10")
        for label, strategy in strategies.items():
            with noting(f"the strategy {label!r}, {on}"):
                for one in members:  # while the numbers can still be read
                    strategy.checked_for(one.first.space)
        stacks, stack, row = _stacks(members, len(seeds))
        for kind in _alike(settings):
            p, s, r = np.indices((len(group), len(kind), len(seeds)), np.int32).reshape(3, -1)
            run = Run(stacks, _joined([stack_of(settings[i]) for i in kind]), budget, batch_size)
            which = {"stack": stack[p], "row": row[p, r], "strategy": s, "seed": seeds[r]}
            with noting(f"the strategy {labels[kind[0]]!r}, {on}"):
                runs = Sweep(run, which, devices, None)
            yield (np.array(group)[p], np.array(kind)[s], r), runs


def _stacks(problems: list[Instances], seeds: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """One for each function; and each problem's stack (problems,), and rows (problems, seeds)."""
    stack, row = np.empty(len(problems), np.int32), np.empty((len(problems), seeds), np.int32)
    kinds = _alike([one.first for one in problems])
    for number, kind in enumerate(kinds):
        start = 0
        for i in kind:
            stack[i], row[i] = number, start + np.arange(seeds) % problems[i].count
            start += problems[i].count
    return tuple(_joined([problems[i].stack for i in kind]) for kind in kinds), stack, row


def _alike(trees: Sequence[Any]) -> list[list[int]]:
    """Their positions, in groups that differ only in numbers."""
    groups: dict[Hashable, list[int]] = {}
    for i, tree in enumerate(trees):
        leaves, structure = jax.tree.flatten(tree)
        groups.setdefault((structure, *map(_kind_of, leaves)), []).append(i)
    return list(groups.values())


def _kind_of(leaf: Any) -> Hashable:
    dtype = getattr(leaf, "dtype", type(leaf))
    return np.shape(leaf), jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True)


def _joined(stacks: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *stacks)
