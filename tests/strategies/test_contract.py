"""Every part of the loop under jit, vmap and scan, in both precisions, and in JAX's modes.

Each case swaps several parts at once, because each compiles a loop of its own.
"""

import re
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import jbo
from jbo import acquisitions as a
from jbo import designs, features, kernels, warps
from jbo.models import BayesianLinear, FullyBayesian, GaussianProcess, SparseGP
from tests import components as own
from tests import modes

SPACE, BUDGET = jbo.spaces.Box([0, 0], [1, 1]), 30
FOURIER = features.RandomFourier(num_features=48, key=jax.random.key(0))
ADDITIVE = kernels.Subspace(kernels.RBF(), 0) + kernels.Subspace(kernels.RBF(), 1)
STRATEGIES = {
    "LogEI": jbo.BayesOpt(acquisition=a.LogEI(noisy=True), design=designs.Random()),
    "LogPI": jbo.BayesOpt(
        acquisition=a.LogPI(), design=designs.LatinHypercube(), warp=warps.Standardize()
    ),
    "UCB": jbo.TrustRegion(
        acquisition=a.UCB(), model=GaussianProcess(mean=None), warp=warps.Identity()
    ),
    "Thompson": jbo.BayesOpt(acquisition=a.Thompson(), model=BayesianLinear(features=FOURIER)),
    "entropy": jbo.BayesOpt(acquisition=a.MaxValueEntropy(), warp=warps.Power(power=0.5)),
    "knowledge": jbo.BayesOpt(acquisition=a.KnowledgeGradient()),
    "sampled": jbo.BayesOpt(model=FullyBayesian(GaussianProcess(kernel=ADDITIVE), num_samples=2)),
    "own kernel": jbo.BayesOpt(
        model=GaussianProcess(kernel=own.Cauchy()), acquisition=own.Optimism(weight=2)
    ),
    "sparse": jbo.BayesOpt(model=SparseGP(num_inducing=8)),
    "outliers": jbo.BayesOpt(model=GaussianProcess(likelihood=jbo.likelihoods.StudentT())),
    "own model": jbo.BayesOpt(model=own.Nearest(), maximizer=own.BestOfRandom()),
    "own strategy": own.Hop(),
}


def bowl(x):
    return jnp.sum((x - jnp.array([0.7, 0.2])) ** 2)


@cache
def misled():
    """Its past and its guess are both wrong."""
    x, strategy = np.random.default_rng(0).uniform(size=(30, 2)), jbo.BayesOpt(guess=[0.1, 0.1])
    return jbo.pretrain(SPACE, [(x, x[:, 0] - x[:, 1])], key=jax.random.key(0), strategy=strategy)


def strategy_of(name):
    return misled() if name == "pretrained" else STRATEGIES.get(name)


@pytest.mark.quick_for("own strategy")
@pytest.mark.parametrize("name", [*STRATEGIES, "pretrained"])
def test_beats_random_search(name, precision):
    strategy = strategy_of(name)

    def search(key):
        return jbo.minimize(bowl, SPACE, key=key, budget=BUDGET, strategy=strategy)

    found = jax.jit(jax.vmap(search))(jax.random.split(jax.random.key(0), 8))
    assert found.value.dtype == precision
    assert (found.history.status == jbo.Status.DONE).all()
    assert np.median(found.value) < np.log(2) / (np.pi * BUDGET) / 2  # half of random search's


@pytest.mark.slow
def test_comparisons_are_paired():
    def start(strategy):
        def noisy(x, key):
            return jbo.Outcome(bowl(x), aux=jax.random.normal(key))

        return jbo.minimize(
            noisy, SPACE, key=jax.random.key(3), budget=12, strategy=strategy, has_key=True
        ).history

    one, other = start(STRATEGIES["own model"]), start(STRATEGIES["own kernel"])
    np.testing.assert_array_equal(one.x[:10], other.x[:10])
    np.testing.assert_array_equal(one.aux, other.aux)
    assert pdist(one.aux[:, None]).min() > 0


def test_a_latin_hypercube_fills_every_slice():
    strategy = STRATEGIES["own model"].replace(design=designs.LatinHypercube(), num_initial=7)
    _, trials = jbo.ask(jbo.init(SPACE, key=jax.random.key(0), capacity=7, strategy=strategy), 7)
    np.testing.assert_array_equal(np.sort((7 * trials.x).astype(int), axis=0).T, [range(7)] * 2)


@pytest.mark.quick_for("own strategy")
@pytest.mark.parametrize("name", [*STRATEGIES, "pretrained"])
def test_traces_in_every_mode(name):
    strategy = strategy_of(name)

    def search(key):
        return jbo.minimize(bowl, SPACE, key=key, budget=12, strategy=strategy).value

    modes.check_traces_in_every_mode(search)


@pytest.mark.quick_for("default-cuda")
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", ["default", "Thompson", "own model"])
def test_exports_for_accelerators(name, platform):
    def search(key):
        strategy = STRATEGIES.get(name)
        return jbo.minimize(bowl, SPACE, key=key, budget=12, batch_size=2, strategy=strategy).value

    factorised = re.findall(
        r"(?:stablehlo.cholesky|@cusolver|@Qr).* : \(?tensor<(\w+?)x",
        "\n".join(modes.check_exports(search, platform)),
    )
    assert set(factorised) == {"2"}  # there are some, and each is of both runs at once
