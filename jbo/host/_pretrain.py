"""From past tasks to a strategy."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jbo._core.checks import as_key, check_type
from jbo._core.pytree import take
from jbo._core.threads import one_blas_thread
from jbo.algorithms._bayes import BayesOpt
from jbo.host._on_host import fetched, on_host
from jbo.host._progress import progress_bar
from jbo.host._tasks import Task, read_tasks
from jbo.plugins._past import Past, check_takes_past
from jbo.plugins._pretraining import TaskPrior, optimizer, trained, with_starts
from jbo.spaces._constraints import as_it_stands
from jbo.spaces._constructors import as_space
from jbo.spaces._space import Space

_NUM_NETWORKS = 8
_CHUNK, _TASKS, _ROWS = 100, 4, 32  # steps in a call, tasks in a step, and rows of each
_FEWEST_CHUNKS, _MOST_CHUNKS, _ROWS_A_CHUNK = 4, 30, 400
_MAX_KNOWN = 2048  # of the best past points, among which the starts are sought


def pretrain(
    space: Any,
    tasks: Any,
    *,
    key: Array,
    maximize: bool = False,
    strategy: BayesOpt | None = None,
    progress: bool | None = None,
) -> BayesOpt:
    """A strategy for `space`, learned from `tasks`: each `(x, values)`, a `Result` or a `Study`.

    `x` holds n points, which need not lie in the space, and `values` (n,) are on any scale, with
    NaN for a failure. `maximize` says which of them were better; a `Result` knows its own way.
    The answer is `strategy`, by default `BayesOpt()`, with starting points and the prior

        f(x) = g(x) + a · m(x) + w · φ(x),    w ~ N(0, v I),

    where g is its own Gaussian process. Networks learn m and φ from the tasks' evidence (Wang and
    others 2021, "Pre-trained Gaussian processes for Bayesian optimization"), on the normal scores
    of their values. The new task's results set a and v, so a misleading past is soon set aside.

    >>> space, x = jbo.spaces.Box([0], [1]), np.linspace(0, 1, 20)
    >>> tasks = [(x, abs(x - 0.7)), (x, 100 * (x - 0.72) ** 2)]
    >>> strategy = jbo.pretrain(space, tasks, key=jax.random.key(0))
    >>> jbo.Study(space, strategy=strategy).ask().x.round(1).tolist()
    [0.7]
    """
    check_type(strategy, BayesOpt, "strategy", optional=True)
    if not isinstance(maximize, bool | np.bool_):
        raise TypeError(f"maximize must be True or False, for one objective, not {maximize!r:.80}")
    with on_host(), one_blas_thread():
        space, key = fetched((as_it_stands(as_space(space)), as_key(key)))
        strategy, blank = strategy or BayesOpt(), Past.blank(space)
        check_takes_past(strategy.model)
        tasks = read_tasks(space, tasks, maximize)
        random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        priors = _trained(space, tasks, random, progress)
        stack = jax.tree.map(lambda *leaves: np.stack(leaves), *priors)
        prior = jax.tree.map(lambda leaf: leaf.mean(axis=0), stack)
        stretch = np.exp(prior.log_stretch * space.searched)
        noise = np.exp(prior.log_variances[-1])
        past = blank.replace(networks=stack.network, stretch=stretch, noise_variance=noise)
        unit, _, scores = map(np.concatenate, zip(*tasks, strict=True))
        known = np.resize(unit[np.argsort(-scores)], (_MAX_KNOWN, space.dim))
        return strategy.replace(past=fetched(with_starts(past, prior, space, known, key)))


def _trained(
    space: Space, tasks: list[Task], random: np.random.Generator, progress: bool | None
) -> list[TaskPrior]:
    rows = sum(len(task.scores) for task in tasks)
    chunks = int(np.clip(rows // _ROWS_A_CHUNK, _FEWEST_CHUNKS, _MOST_CHUNKS))
    steps, priors = chunks * _CHUNK, []
    with progress_bar(progress, total=_NUM_NETWORKS * steps, initial=0, unit="step") as bar:
        for _ in range(_NUM_NETWORKS):
            prior = TaskPrior.first(space, random)
            moments = fetched(optimizer(steps, rows).init(prior))
            for _ in range(chunks):
                arguments = prior, moments, _batches(tasks, random), np.float64(steps), rows
                prior, moments = fetched(trained.thorough(*arguments)(*arguments))
                bar.update(_CHUNK)
            priors.append(prior)
    return priors


def _batches(tasks: list[Task], random: np.random.Generator) -> list[np.ndarray]:
    """Drawn here, so that the program is the same for any number of tasks and rows."""

    def sample(task: Task) -> tuple[np.ndarray, ...]:
        rows = random.choice(len(task.scores), min(len(task.scores), _ROWS), replace=False)
        x, y = take((task.inputs, task.scores), np.resize(rows, _ROWS))
        return x, y, np.arange(_ROWS) < len(rows)

    samples = [sample(tasks[i]) for i in random.integers(len(tasks), size=_CHUNK * _TASKS)]
    return [np.reshape(a, (_CHUNK, _TASKS, *a[0].shape)) for a in zip(*samples, strict=True)]
