"""A Matérn-5/2 GP in 6 dimensions and float64, beside GPyTorch and tinygp.

Each library gives three functions. `fit` starts from the same hyperparameters with no hyperprior,
runs a quasi-Newton search to convergence, and returns its log evidence so that the fits can be
compared. A peer predicts in chunks, which keeps it in cache and within memory.
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

import jbo
from benchmarks.measuring import fastest, header, in_new_process, peak_megabytes, row
from benchmarks.problems.yardstick import hartmann6

DIM, CHUNK, LENGTHSCALE, NOISE = 6, 2000, 0.5, 0.01


def sample(n, candidates):
    rng = np.random.default_rng(0)
    x = rng.random((n, DIM))
    y = np.array([hartmann6(u, np) for u in x]) + 0.05 * rng.standard_normal(n)
    return x, y, rng.random((candidates, DIM))


def with_jbo(x, y, test):
    def prior(wrap):
        kernel = jbo.kernels.Matern52(lengthscale=wrap([LENGTHSCALE] * DIM), variance=wrap(1.0))
        return jbo.models.GaussianProcess(kernel=kernel, noise_variance=wrap(NOISE))

    data, fixed = jbo.Dataset(x, y), prior(np.array)
    posterior = jbo.condition(fixed, data)
    return (
        lambda: jbo.condition(fixed, data).root.block_until_ready(),
        lambda: float(jbo.log_evidence(jbo.fit(prior(jbo.Learned), data).prior, data)),
        lambda: np.asarray(jbo.predict(posterior, test).variance),
    )


def with_tinygp(x, y, test):
    import tinygp

    def process(logs, x):
        shape = tinygp.kernels.Matern52(distance=tinygp.kernels.L2Distance())
        kernel = jnp.exp(logs[-2]) * tinygp.transforms.Linear(jnp.exp(-logs[:DIM]), shape)
        return tinygp.GaussianProcess(kernel, x, diag=jnp.exp(logs[-1]))

    start = np.log([LENGTHSCALE] * DIM + [1.0, NOISE])
    factorise = jax.jit(lambda logs, x, y: process(logs, x).solver.solve_triangular(y))
    loss = jax.jit(jax.value_and_grad(lambda logs, x, y: -process(logs, x).log_probability(y)))
    moments = jax.jit(lambda gp, y, chunk: gp.predict(y, chunk, return_var=True))
    gp, chunks = process(start, x), test.reshape(-1, CHUNK, DIM)
    return (
        lambda: factorise(start, x, y).block_until_ready(),
        lambda: -optimize.minimize(loss, start, (x, y), "L-BFGS-B", jac=True).fun,
        lambda: np.concatenate([moments(gp, y, chunk)[1] for chunk in chunks]),
    )


def with_gpytorch(x, y, test):
    import gpytorch
    import torch
    from botorch.models.gpytorch import GPyTorchModel
    from botorch.optim.fit import fit_gpytorch_mll_scipy  # it also turns off approximate solves

    x, y, test = map(torch.as_tensor, (x, y, test))

    class Process(gpytorch.models.ExactGP, GPyTorchModel):
        def __init__(self):
            super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
            shape = gpytorch.kernels.MaternKernel(ard_num_dims=DIM)
            self.kernel = gpytorch.kernels.ScaleKernel(shape)
            self.double()
            shape.lengthscale, self.kernel.outputscale = LENGTHSCALE, 1.0
            self.likelihood.noise = NOISE

        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    @torch.no_grad()
    def condition():
        model = Process().eval()
        model(test[:1])  # the first prediction factorises
        return model

    def fit():
        model = Process()
        evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
        return -len(y) * fit_gpytorch_mll_scipy(evidence).fval

    @torch.no_grad()
    def predict():
        # Lazily, or it would build each chunk's whole covariance.
        with gpytorch.settings.fast_pred_var(), gpytorch.settings.max_eager_kernel_size(0):
            return torch.cat([posterior(chunk).variance for chunk in test.split(CHUNK)]).numpy()

    posterior = condition()
    return condition, fit, predict


def regression():
    jax.config.update("jax_enable_x64", True)
    header("n", "Library", "condition, ms", "fit, ms", "predict, ms", "Fitted log evidence")
    libraries = {"jbo": with_jbo, "GPyTorch": with_gpytorch, "tinygp": with_tinygp}
    for n in (100, 1000):
        variances = []
        for name, library in libraries.items():
            condition, fit, predict = library(*sample(n, 100_000))
            evidence, _ = fit(), variances.append(predict())
            times = [
                fastest(condition, repeats=20),
                *(fastest(f, repeats=3 if n < 1000 else 1) for f in (fit, predict)),
            ]
            row(n, name, *(f"{1e3 * time:.4g}" for time in times), f"{evidence:.2f}")
            np.testing.assert_allclose(variances[-1], variances[0], atol=1e-6)


def peak_in_prediction(candidates):
    with_jbo(*sample(1000, candidates))[2]()
    return peak_megabytes()


def prediction_memory():
    header("Candidates, at n = 1,000", "Peak host MB")
    for candidates in (10_000, 1_000_000):
        row(candidates, round(in_new_process(peak_in_prediction, candidates)))
