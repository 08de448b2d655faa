"""Pretrained strategies and guesses, beside the same default without them."""

from functools import cache, partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import jbo
from benchmarks.measuring import fastest, header, row, timed
from benchmarks.problems import data, families
from benchmarks.problems.yardstick import YARDSTICK
from benchmarks.runs import box_of
from benchmarks.scoring import win_rate
from jbo.plugins._past import Past, PastKernel, PastMean
from jbo.plugins._pretraining import TaskPrior

BUDGET, SEEDS = 50, np.arange(8)
FUNCTIONS = "branin", "rosenbrock4", "ackley5", "hartmann6"
HARTMANN_BEST = np.array([0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573])


@jax.jit
def on_pool(x, loss, strategy, seed):
    def step(state, _):
        state, trials = jbo.ask(state)
        return jbo.tell(state, trials.id, loss[trials.index]), loss[trials.index][0]

    key = jax.random.key(seed)
    state = jbo.init(jbo.spaces.Pool(x), key=key, capacity=BUDGET, strategy=strategy)
    return jax.lax.scan(step, state, length=BUDGET)[1]


def regrets(cases, past_of=None, seeds=SEEDS[:1]):
    """(runs, evaluations): the best so far, from 0 at a pool's best to 1 at its median, up to 2."""
    curves = []
    for past, (x, loss) in cases:
        low, width = x.min(axis=0), np.maximum(np.ptp(x, axis=0), 1e-12)
        x = (x - low) / width  # so that a family's pools share a compilation
        for seed in seeds:
            strategy = None
            if past_of:
                tasks = [((points - low) / width, values) for points, values in past_of(past, seed)]
                strategy = jbo.pretrain(jbo.spaces.Pool(x), tasks, key=jax.random.key(seed))
            best = np.minimum.accumulate(on_pool(x, loss, strategy, seed))
            curves.append((best - loss.min()) / (np.median(loss) - loss.min()))
    return np.clip(curves, 0, 2)


def whole(past, seed):
    return past


def one_small_task(past, seed):
    x, loss = past[np.random.default_rng([seed, int(1e6 * past[0][1].std())]).integers(len(past))]
    order = np.random.default_rng(seed).permutation(len(loss))
    # `pretrain` refuses a task whose results are all equal.
    rows = next(rows for rows in sliding_window_view(order, 30) if np.ptp(loss[rows]) > 0)
    return [(x[rows], loss[rows])]


def transfer():
    header("Family", "Tasks", "Past", "Regret after 1", "5", "10", "50", "Mean over 50")
    for family in (*families.TUNED_ON, *families.KEPT_ASIDE):
        cases = family(data.folder())
        for name, past_of, seeds in [
            ("none", None, 8),
            ("30 trials", one_small_task, 2),
            ("all", whole, 1),
        ]:
            mean = regrets(cases, past_of, SEEDS[:seeds]).mean(axis=0)
            row(family.__name__, len(cases), name, *mean[[0, 4, 9, -1]], mean.mean())


def transfer_rivals():
    """Each rival is the shipped method with some terms left out, in training and in the search."""

    def squared_error(prior, x, scores, mask):
        return jnp.mean(mask * (scores - prior.network(x)[:, 0]) ** 2)

    def informing(build):
        def inform(past, model, defaults_at, column):
            defaults = defaults_at()
            return build(past, model, column.sign * defaults.deviation).with_defaults(defaults)

        return inform

    @informing
    def copula_mean(past, model, unit):
        return model.replace(mean=PastMean(None, past, unit, 2.0))

    @informing
    def linear(past, model, unit):
        mean, kernel = PastMean(None, past, unit, 2.0), PastKernel(past, unit, None)
        return model.replace(mean=mean, kernel=kernel)

    @informing
    def frozen(past, model, unit):
        lengthscale = 0.3 * len(past.stretch) ** 0.5 * past.stretch
        rest = jbo.kernels.Matern52(lengthscale=lengthscale, variance=0.8)
        mean, kernel = PastMean(None, past, unit, 2.0), PastKernel(past, unit, 4.0) + rest
        return model.replace(mean=mean, kernel=kernel)

    no_rest = {"rest": lambda prior, x: 1e-6 * jnp.eye(len(x))}
    rivals = {
        "Copula mean": ({"energy": squared_error}, copula_mean),
        "Linear regression on learned features": (no_rest, linear),
        "A pretrained GP, held fixed": ({"rest": TaskPrior.rest}, frozen),
    }
    cases = [family(data.folder()) for family in families.TUNED_ON[:2]]
    header("Prior", "DeepAR", "LCBench")
    for name, (training, inform) in rivals.items():
        jax.clear_caches()
        with mock.patch.multiple(TaskPrior, **training), mock.patch.object(Past, "inform", inform):
            row(name, *(regrets(own, whole).mean() for own in cases))


@cache
def runner(name, budget):
    problem = YARDSTICK[name]
    fn = partial(problem.f, xp=jnp)

    def run(strategy, seed):
        key, space = jax.random.key(seed), box_of(problem)
        found = jbo.minimize(fn, space, key=key, budget=budget, strategy=strategy)
        return found.best_so_far - problem.minimum

    return jax.jit(run)


def past_of(problem, kind, seed, tasks=5, rows=60):
    """Each task is the function a little shifted, and on its own scale; or it is misleading."""
    random = np.random.default_rng(seed)
    order, turn = random.permutation(problem.dim), random.uniform(0.25, 0.75, problem.dim)

    def task():
        x = random.uniform(size=(rows, problem.dim))
        at = (x[:, order] + turn) % 1 if kind == "unrelated" else x
        at = at + random.normal(0, 0.03, problem.dim)
        scale = (-1 if kind == "reversed" else 1) * 10 ** random.uniform(-2, 2)
        return x, scale * np.array([problem.f(u, np) for u in at])

    return [task() for _ in range(tasks)]


def misleading_pasts(pasts=10, seeds=4):
    header("Function", "Past", "Win on no past, after 10", "After 50")
    for name in FUNCTIONS:
        problem, run = YARDSTICK[name], runner(name, BUDGET)
        cold = np.array([run(None, seed) for seed in range(64)])
        for kind in ("related", "one small", "unrelated", "reversed"):
            ours = []
            for i in range(pasts):
                tasks = past_of(problem, kind, i, *((1, 30) if kind == "one small" else ()))
                strategy = jbo.pretrain(box_of(problem), tasks, key=jax.random.key(i))
                ours += [run(strategy, seed) for seed in range(i * seeds, (i + 1) * seeds)]
            row(name, kind, *(win_rate(np.array(ours)[:, n], cold[:, n]) for n in (9, -1)))


def pretraining_speed():
    problem, run = YARDSTICK["hartmann6"], runner("hartmann6", BUDGET)
    header("Tasks", "Trials each", "Seconds to pretrain", "A run's time, over one without a past")
    for tasks, rows in [(10, 230), (1, 30), (100, 1000)]:
        past = past_of(problem, "related", 0, tasks, rows)
        strategy, took = timed(partial(jbo.pretrain, box_of(problem), past, key=jax.random.key(0)))
        times = [fastest(lambda s=s: run(s, 0).block_until_ready()) for s in (strategy, None)]
        row(tasks, rows, took, times[0] / times[1])


def guesses(seeds=64):
    run, random = runner("hartmann6", 60), np.random.default_rng(0)
    noise = random.normal(size=(seeds, 6))
    kinds = {
        "Within 0.05": np.clip(HARTMANN_BEST + 0.05 * noise, 0, 1),
        "Within 0.1": np.clip(HARTMANN_BEST + 0.1 * noise, 0, 1),
        "Within 0.2": np.clip(HARTMANN_BEST + 0.2 * noise, 0, 1),
        "Random": random.uniform(size=(seeds, 6)),
        "The furthest corner": np.tile(HARTMANN_BEST < 0.5, (seeds, 1)) / 1.0,
    }
    cold = np.array([run(None, seed) for seed in range(seeds)])
    header("Guess", "Evaluations to 0.3", "To 0.03", "Regret after 60", "Win on none")

    def report(name, curves):
        median = np.median(curves, axis=0)
        needed = (np.argmax(median < r) + 1 if median[-1] < r else "over 60" for r in (0.3, 0.03))
        row(name, *needed, float(median[-1]), win_rate(curves[:, -1], cold[:, -1]))

    report("None", cold)
    for name, points in kinds.items():
        report(name, np.array([run(jbo.BayesOpt(guess=x), i) for i, x in enumerate(points)]))
