"""When observed gradients, sampled hyperparameters and the knowledge gradient pay."""

import time
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

import jbo
from benchmarks import records
from benchmarks.measuring import header, row
from benchmarks.peers import regret_of
from benchmarks.problems import PROBLEMS
from benchmarks.runs import best_values, box_of, regret_curves
from benchmarks.scoring import regret_curve, win_rate
from jbo.models import FullyBayesian, GaussianProcess

SEEDS, SAAS_SEEDS = 64, 2


def beside(ours, theirs):
    return f"{np.median(theirs):.3g} ({win_rate(ours, theirs):.2f})"


def with_gradients(problem):
    def fn(u):
        value, gradient = jax.value_and_grad(problem.f)(u, jnp)
        return jbo.Outcome(value, gradient=gradient)

    return jbo.problems.Problem(fn, box_of(problem))


def multi_start(problem, value_and_gradient, seed):
    """The points of L-BFGS-B, from a new random start whenever it converges."""
    rng, points = np.random.default_rng(seed), []

    def fn(u):
        points.append(u.copy())
        return tuple(map(np.asarray, value_and_gradient(u)))

    while len(points) < problem.budget:
        start, bounds = rng.random(problem.dim), [(0, 1)] * problem.dim
        optimize.minimize(fn, start, jac=True, bounds=bounds, options={"maxfun": problem.budget})
    return points[: problem.budget]


def gradients():
    header("Problem", "20 with gradients", "40 without", "20 without", "L-BFGS-B, 20")
    for name in ("hartmann6", "rosenbrock4", "branin", "levy10", "goldstein_price", "ackley5"):
        problem = replace(PROBLEMS[name], budget=20)
        ours = best_values(with_gradients(problem), problem.budget, SEEDS)[:, -1] - problem.minimum
        plain = regret_curves(replace(problem, budget=40), SEEDS)
        with jax.enable_x64(True):
            fn = jax.jit(jax.value_and_grad(partial(problem.f, xp=jnp)))
            local = [multi_start(problem, fn, seed) for seed in range(SEEDS)]
        local = [regret_curve(problem, run)[-1] for run in local]
        rivals = (beside(ours, theirs) for theirs in (plain[:, -1], plain[:, 19], local))
        row(name, np.median(ours), *rivals)


def log_half_cauchy(value):
    return -jnp.log1p(value**2)


class Sparse(jbo.kernels.Kernel):
    """The SAAS prior, as in docs/models.md."""

    relevance: jax.Array
    shrinkage: float = jbo.Learned(0.1, prior=lambda value: log_half_cauchy(value / 0.1))
    variance: float | None = None

    def __call__(self, a, b):
        return self.matrix(a[None], b[None])[0, 0]

    def matrix(self, a, b):
        lengthscale = (self.shrinkage * self.relevance) ** -0.5
        return jbo.kernels.Matern52(lengthscale=lengthscale, variance=self.variance).matrix(a, b)


def fully_bayesian():
    name = "hartmann6_in_30"
    problem, dome = replace(PROBLEMS[name], budget=60), jbo.means.Dome()
    kernel = Sparse(jbo.Learned(np.ones(problem.dim), prior=log_half_cauchy))
    run = partial(regret_of, "botorch_saas", problem)
    saas = records.curves("sparse", "botorch_saas", name, SAAS_SEEDS, run)[:, -1]
    plain = [
        curve[problem.budget - 1] for curve in records.read("yardstick", "botorch", name).values()
    ]
    header("Model", "Median regret", "Win on BoTorch's SAAS", "CPU seconds a run")
    row(
        "BoTorch's SAAS",
        np.median(saas),
        "",
        round(np.median(records.cpu_seconds("sparse", "botorch_saas", name))),
    )
    row("BoTorch's default", np.median(plain), win_rate(plain, saas), "")
    for label, model in {
        "The default": None,
        "The default, sampled": FullyBayesian(GaussianProcess(mean=dome)),
        "SAAS, sampled": FullyBayesian(GaussianProcess(kernel=kernel, mean=dome)),
    }.items():
        start = time.process_time()
        ours = regret_curves(problem, 16, jbo.BayesOpt(model=model))[:, -1]
        row(label, np.median(ours), win_rate(ours, saas), (time.process_time() - start) / len(ours))


def answers(problem, strategy, seed):
    """The true regrets of the recommended trial, and of the surrogate's own optimum."""

    def fn(u, key):
        return problem.f(u, jnp) + problem.noise * jax.random.normal(key)

    key, options = jax.random.key(seed), {"strategy": strategy, "has_key": True}
    state = jbo.minimize(fn, box_of(problem), key=key, budget=problem.budget, **options).state
    tried, surrogate = jbo.recommend(state), jbo.surrogate(state)

    def descend(best, radius):
        steps = jax.random.normal(
            jax.random.fold_in(key, jnp.int32(1 / radius)), (512, problem.dim)
        )
        points = jnp.vstack([best, jnp.clip(best + radius * steps, 0, 1)])
        return points[jnp.argmin(jbo.predict(surrogate, points).mean)], None

    peak, _ = jax.lax.scan(descend, tried, jnp.geomspace(0.2, 0.002, 16))
    return jnp.stack([problem.f(u, jnp) - problem.minimum for u in (tried, peak)])


def knowledge_gradient():
    header("Problem, noise", "Recommended", "The default's", "Surrogate's optimum", "The default's")
    strategy = jbo.BayesOpt(acquisition=jbo.acquisitions.KnowledgeGradient())
    for name, noise in [("hartmann6", 0.1), ("hartmann6", 0.5), ("branin", 5), ("ackley5", 1)]:
        problem = replace(PROBLEMS[name], noise=noise)
        ours, default = (
            np.asarray(jbo.sweep(partial(answers, problem, s), range(SEEDS))).T
            for s in (strategy, None)
        )
        cells = ((float(np.median(a)), beside(a, b)) for a, b in zip(ours, default, strict=True))
        row(f"{name}, {noise}", *(cell for pair in cells for cell in pair))
        jax.clear_caches()


def knowledge_values(x, y, points, lengthscale, noise_variance):
    kernel = jbo.kernels.Matern52(lengthscale=lengthscale, variance=1.0)
    model = GaussianProcess(kernel=kernel, noise_variance=noise_variance)
    acquisition, space = jbo.acquisitions.KnowledgeGradient(), jbo.spaces.Box(0 * x[0], 1)
    posterior, options = jbo.condition(model, jbo.Dataset(x, y)), {"observed": x, "maximize": True}
    return np.exp(jbo.acquisitions.evaluate(acquisition, posterior, points, space=space, **options))


def knowledge_cases():
    """Noisy data, and points at every distance from the best of them."""
    for name, rows, lengthscale in [("branin", 12, 0.3), ("hartmann6", 40, 0.5)]:
        problem, rng = PROBLEMS[name], np.random.default_rng(0)
        x = rng.random((rows, problem.dim))
        y = -np.array([problem.f(u, np) for u in x])
        y = (y - y.mean()) / y.std() + 0.3 * rng.normal(size=rows)
        best, shares = x[y.argmax()], np.linspace(0.05, 1, 12)[:, None]
        yield name, (x, y, best + shares * (rng.random((12, problem.dim)) - best), lengthscale, 0.1)


def knowledge_beside_botorch():
    from benchmarks.peers import with_knowledge_gradient

    header("Data", "Correlation", "Ours over BoTorch's, summed", "At our best point, of its best")
    for name, case in knowledge_cases():
        ours, theirs = knowledge_values(*case), with_knowledge_gradient.values(*case)
        shares = ours.sum() / theirs.sum(), theirs[ours.argmax()] / theirs.max()
        row(name, np.corrcoef(ours, theirs)[0, 1], *map(float, shares))
