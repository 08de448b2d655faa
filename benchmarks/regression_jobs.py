"""Model checks, sparse models, likelihoods and fingerprints, beside what a user would pick."""

import importlib
import itertools
from functools import partial

import jax
import numpy as np
from scipy import stats

import jbo
from benchmarks.measuring import header, in_new_process, peak_megabytes, row, timed
from benchmarks.problems.data import folder
from jbo.kernels import Matern52, Tanimoto
from jbo.models import BayesianLinear, GaussianProcess, SparseGP


def gpytorch():
    return importlib.import_module("benchmarks.peers.with_gpytorch")


def sample(n, dim=3):
    """Inputs, a smooth function's values, test inputs, the truth there, and a generator."""
    rng = np.random.default_rng(0)
    x = rng.random((n + 500, dim))
    f = np.sin(5 * x[:, 0]) + x[:, 1] * np.cos(3 * x[:, 2])
    return x[:n], f[:n], x[n:], f[n:], rng


def fitted(prior, x, y, test, noisy=False, steps=None):
    data = jbo.Dataset(x, y)
    posterior = jbo.condition(jbo.fit(prior, data, steps=steps).prior, data)
    return jax.block_until_ready(jbo.predict(posterior, test, noisy=noisy))


def error(mean, truth):
    return float(np.sqrt(np.mean((np.asarray(mean) - truth) ** 2)))


# A job gives two calls, ours and theirs. Each returns a loss, so that they can be compared.


def held_out_gp(n):
    x, f, *_, rng = sample(n)
    y, peer = f + 0.1 * rng.standard_normal(n), gpytorch()
    prior = GaussianProcess(kernel=Matern52(lengthscale=1, variance=1), noise_variance=0.01)
    return (
        lambda: -np.mean(np.asarray(jbo.leave_one_out(prior, jbo.Dataset(x, y)).log_density(y))),
        lambda: -peer.held_out_score(x, y, 0.01),
    )


def held_out_linear(n):
    from sklearn.linear_model import RidgeCV

    (x, y, *_), prior = sample(n, 20), BayesianLinear(weight_covariance=1, noise_variance=1)
    return (
        lambda: error(jbo.leave_one_out(prior, jbo.Dataset(x, y)).mean, y),
        lambda: (-RidgeCV([1.0], fit_intercept=False).fit(x, y).best_score_) ** 0.5,
    )


def sparse(n):
    x, f, test, truth, rng = sample(n)
    y, peer = f + 0.1 * rng.standard_normal(n), gpytorch()

    def theirs():
        *_, predict = itertools.islice(peer.sparse_steps(x, y, 128, "Adam"), 100)
        return error(predict(test)[0], truth)

    return lambda: error(fitted(SparseGP(num_inducing=128), x, y, test).mean, truth), theirs


def classes(n):
    from sklearn.gaussian_process import GaussianProcessClassifier, kernels

    x, f, test, truth, rng = sample(n)
    y, chance = rng.random(n) < stats.norm.cdf(2 * f), stats.norm.cdf(2 * truth)
    prior = GaussianProcess(likelihood=jbo.likelihoods.Bernoulli())
    peer = GaussianProcessClassifier(1.0 * kernels.Matern([1.0] * 3, nu=2.5))
    return (
        lambda: error(fitted(prior, x, y, test, noisy=True).mean, chance),
        lambda: error(peer.fit(x, y).predict_proba(test)[:, 1], chance),
    )


def with_likelihood(name, n):
    (x, f, test, truth, rng), peer = sample(n), gpytorch()
    y = rng.poisson(np.exp(f)) if name == "Poisson" else f + 0.1 * rng.standard_t(1.5, n)
    prior = GaussianProcess(mean=None, likelihood=getattr(jbo.likelihoods, name)())
    return (
        lambda: error(fitted(prior, x, y, test).mean, truth),
        lambda: error(peer.with_likelihood(name, x, y, test), truth),
    )


def fingerprints(n):
    rng, peer = np.random.default_rng(0), gpytorch()
    bits = rng.random((n + 500, 2048)) < np.geomspace(0.5, 0.001, 2048)
    f = stats.zscore(bits[:, :100].sum(axis=1))
    given = bits[:n], f[:n] + 0.1 * rng.standard_normal(n), bits[n:]
    return (
        lambda: error(fitted(GaussianProcess(kernel=Tanimoto(), mean=None), *given).mean, f[n:]),
        lambda: error(peer.with_tanimoto(*given), f[n:]),
    )


JOBS = {
    "`leave_one_out`, GP": (held_out_gp, "GPyTorch", 100, 3000),
    "`leave_one_out`, linear": (held_out_linear, "scikit-learn", 100, 200_000),
    "`SparseGP`": (sparse, "GPyTorch", 1000, 20_000),
    "`Bernoulli`": (classes, "scikit-learn", 100, 1000),
    "`StudentT`": (partial(with_likelihood, "StudentT"), "GPyTorch", 100, 1000),
    "`Poisson`": (partial(with_likelihood, "Poisson"), "GPyTorch", 100, 1000),
    "`Tanimoto`": (fingerprints, "GPyTorch", 100, 2000),
}


def both_twice(name, n):
    return [[tuple(map(float, timed(call))) for _ in range(2)] for call in JOBS[name][0](n)]


def regression_jobs():
    header("Job", "Rows", "Peer", "Its time, s", "First", "Again", "jbo's loss", "Its loss")
    for name, (_, peer, *sizes) in JOBS.items():
        for n in sizes:
            ours, theirs = np.array(in_new_process(both_twice, name, n))
            ratios = (f"{ratio:.2g}" for ratio in ours[:, 1] / theirs[:, 1])
            row(name, f"{n:,}", peer, theirs[1, 1], *ratios, ours[0, 0], theirs[0, 0])


def uci(name):
    table = np.load(folder() / "uci" / f"{name}.npz")
    x, y, test = stats.zscore(table["x"]), stats.zscore(table["y"].ravel()), table["fold"] == 0
    return x[~test], y[~test], x[test], y[test]


def sparse_fits():
    """GPyTorch stops once it has an error of 0.29 and a loss of 0.17. Its checks are not timed."""

    def scores(mean, variance, y):
        return error(mean, y), -float(stats.norm.logpdf(y, mean, np.sqrt(variance)).mean())

    header("Data", "Fitted by", "Seconds", "RMSE", "Negative log density")
    for name, steps in [("elevators", None), ("kin40k", None), ("kin40k", 4)]:
        (*given, y), _ = uci(name), jax.clear_caches()
        found, time = timed(fitted, SparseGP(), *given, True, steps)
        row(name, f"jbo, steps={steps}", time, *scores(found.mean, found.variance, y))
    x, y, test, truth = uci("kin40k")
    for optimizer in ("Adam", "L-BFGS"):
        steps, total, (rmse, loss) = gpytorch().sparse_steps(x, y, 512, optimizer), 0, (1, 1)
        while (rmse > 0.29 or loss > 0.17) and total < 300:
            predict, time = timed(next, steps)
            total, (rmse, loss) = total + time, scores(*predict(test), truth)
        row("kin40k", f"GPyTorch, {optimizer}", total, rmse, loss)


def whole_fit(n):
    x, f, test, truth, rng = sample(n, 8)
    found, time = timed(fitted, SparseGP(), x, f + 0.1 * rng.standard_normal(n), test)
    return time, round(peak_megabytes()), error(found.mean, truth)


def sparse_rows():
    header("Rows", "Seconds", "Peak host MB", "RMSE")
    for n in (100_000, 1_000_000):
        row(f"{n:,}", *in_new_process(whole_fit, n))
