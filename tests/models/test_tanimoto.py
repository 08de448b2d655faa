import numpy as np
import pytest
from scipy.spatial.distance import cdist

import jbo
from jbo.kernels import Subspace, Tanimoto
from jbo.models import GaussianProcess

RNG = np.random.default_rng(0)


def test_on_bits_it_is_jaccards_index():
    bits = (RNG.random((6, 20)) < 0.3) * np.array([0, 0, 1, 1, 1, 1])[:, None]
    expected = 2 * (1 - cdist(bits > 0, bits > 0, "jaccard"))
    np.testing.assert_allclose(Tanimoto(2.0).matrix(1.0 * bits, 1.0 * bits), expected, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [Tanimoto(1.0), Subspace(Tanimoto(1.0), [4, 0, 1, 5])])
def test_a_pool_of_counts_reaches_it_unchanged(kernel):
    counts, y = np.c_[RNG.poisson([1, 3, 9], (30, 3)), [[0, 1, 4]] * 30], RNG.standard_normal(12)
    prior = GaussianProcess(kernel=kernel, noise_variance=0.1)
    study = jbo.Study(
        jbo.spaces.Pool(counts), strategy=jbo.BayesOpt(model=prior, warp=jbo.warps.Identity())
    )
    study.observe(counts[:12], y)
    expected = jbo.predict(jbo.condition(prior, jbo.Dataset(counts[:12], y)), counts)
    np.testing.assert_allclose(study.predict(counts).mean, expected.mean, atol=1e-4)


@pytest.mark.slow
def test_photoswitches(reference_data):
    """Griffiths and others published 20.86."""
    folder, errors = reference_data / "photoswitch", []
    table = np.load(folder / "features.npz")
    x = np.c_[table["ecfp"], table["fragments"]]
    y = np.genfromtxt(folder / "photoswitch.csv", delimiter=",", names=True, comments=None)[
        "wavelength_nm"
    ]
    for rows in table["test_rows"]:
        data = jbo.Dataset(np.delete(x, rows, axis=0), np.delete(y, rows))
        fitted = jbo.fit(GaussianProcess(kernel=Tanimoto(), mean=None), data).prior
        mean = jbo.predict(jbo.condition(fitted, data), x[rows]).mean
        errors.append(np.sqrt(np.mean((mean - y[rows]) ** 2)))
    assert np.mean(errors) == pytest.approx(20.86, abs=0.05)
