"""Float32 on JAX's device, against the textbook's formulas in NumPy's float64.

The problems are well conditioned, so float32 passes, and products in TF32 or bfloat16 do not.
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial.distance import cdist

import jbo
from jbo.models import BayesianLinear, GaussianProcess

TOLERANCE, NOISE, BATCH = 1e-4, 0.1, 3


def gaussian_process(scale):
    kernel = jbo.kernels.Matern52(lengthscale=scale, variance=1.0)
    return GaussianProcess(kernel=kernel, noise_variance=NOISE)


def matern(a, b, scale):
    s = np.sqrt(5) * cdist(a, b) / scale
    return (1 + s + s**2 / 3) * np.exp(-s)


def linear_model(scale):
    return BayesianLinear(weight_covariance=scale, noise_variance=NOISE)


def inner_product(a, b, scale):
    return scale * a @ b.T


# Rows and dimensions, on each side of the sizes at which the distances change their form.
CASES = {
    "GP, 60 rows in 6": (gaussian_process, matern, 60, 6),
    "GP, 300 rows in 6": (gaussian_process, matern, 300, 6),
    "GP, 200 rows in 50": (gaussian_process, matern, 200, 50),
    "Linear, 200 rows in 50": (linear_model, inner_product, 200, 50),
}


def ours(prior_of, scale, x, y, new):
    data = jbo.Dataset(x, y)
    evidence, slope = jax.value_and_grad(lambda s: jbo.log_evidence(prior_of(s), data))(scale)
    prediction = jbo.predict(jbo.condition(prior_of(scale), data), new)
    return prediction.mean, prediction.std, jnp.stack([evidence, slope])


def truth(kernel, scale, x, y, new):
    def evidence(scale):
        gram = kernel(x, x, scale) + NOISE * np.eye(len(x))
        return -(y @ np.linalg.solve(gram, y) + np.linalg.slogdet(2 * np.pi * gram)[1]) / 2

    cross = kernel(x, new, scale)
    weights = np.linalg.solve(kernel(x, x, scale) + NOISE * np.eye(len(x)), cross)
    variance = np.diag(kernel(new, new, scale)) - np.sum(weights * cross, axis=0)
    slope = (evidence(scale + 1e-6) - evidence(scale - 1e-6)) / 2e-6
    return y @ weights, np.sqrt(variance), np.array([evidence(scale), slope])


def errors():
    """Each case's worst relative error, over means, deviations, and the evidence with its slope."""
    rng, found = np.random.default_rng(0), {}
    for name, (prior_of, kernel, rows, dim) in CASES.items():
        x, new = (rng.random((BATCH, count, dim)) - 0.5 for count in (rows, 1000))
        y, scales = np.sin(3 * x.sum(axis=-1)), np.sqrt(dim) * rng.uniform(0.2, 0.4, BATCH)
        batch = jax.jit(jax.vmap(lambda *one, of=prior_of: ours(of, *one)))(scales, x, y, new)
        exact = zip(
            *(truth(kernel, *one) for one in zip(scales, x, y, new, strict=True)), strict=True
        )
        pairs = zip(map(np.asarray, batch), map(np.array, exact), strict=True)
        found[name] = float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]))
    return found
