"""SingleTaskGP's own loss and log-EI, without GPyTorch's copies of the training inputs.

In hundreds of dimensions those copies take most of BoTorch's time. The model, its priors and both
optimisers stay BoTorch's, and every refit is checked against its numbers. No timing uses this.
"""

import math

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction, LogExpectedImprovement
from botorch.generation.gen import gen_candidates_scipy
from botorch.optim.closures import ForwardBackwardClosure
from scipy.linalg import cho_solve, cholesky
from scipy.linalg.blas import dger
from scipy.linalg.lapack import dtrtrs
from scipy.special import erfcx

_LOG_SQRT_2PI = math.log(2 * math.pi) / 2


def factorised(model):
    """The scaled inputs, their kernel matrix, the Cholesky factor with noise, and the weights."""
    inputs = (model.train_inputs[0].numpy() - 0.5) / model.covar_module.lengthscale.detach().numpy()
    half = (inputs**2).sum(1) / 2
    gram = inputs @ inputs.T
    gram -= half
    gram -= half[:, None]
    np.exp(gram, out=gram)
    np.fill_diagonal(gram, 1 + model.likelihood.noise.item())
    factor = cholesky(gram.T, lower=True, check_finite=False)
    residual = model.train_targets.numpy() - model.mean_module.constant.item()
    return inputs, gram, factor, residual, cho_solve((factor, True), residual, check_finite=False)


def loss_closure(mll):
    """For `fit_gpytorch_mll`: minus the marginal likelihood and priors, a row."""
    model = mll.model

    def loss():
        inputs, gram, factor, residual, weights = factorised(model)
        n = len(residual)
        value = residual @ weights / 2 + np.log(factor.diagonal()).sum() + n * _LOG_SQRT_2PI
        slope = torch.cholesky_inverse(torch.from_numpy(factor)).numpy()
        slope = dger(-1, weights, weights, a=slope, overwrite_a=True)  # K⁻¹ - ααᵀ
        by_noise = slope.trace() / 2
        slope *= gram.T
        np.fill_diagonal(slope, 0)
        by_scale = slope.sum(0) @ inputs**2 - (inputs * (slope @ inputs)).sum(0)
        tangent = (
            model.covar_module.lengthscale[0].log() @ torch.from_numpy(by_scale)
            + model.likelihood.noise[0] * by_noise
            - model.mean_module.constant * weights.sum()
        )
        priors = sum(p.log_prob(get(m)).sum() for _, m, p, get, _ in model.named_priors())
        return (tangent - tangent.detach() + value - priors) / n

    assert_same(loss(), -mll(model(*model.train_inputs), model.train_targets), [*mll.parameters()])
    return ForwardBackwardClosure(loss, dict(mll.named_parameters()))


def assert_same(ours, theirs, inputs):
    """In value and gradient."""
    both = ([value, *torch.autograd.grad(value.sum(), inputs)] for value in (ours, theirs))
    torch.testing.assert_close(*both, rtol=1e-4, atol=1e-6)


def candidates(*arguments, fixed_features, **options):
    """For `optimize_acqf`, whose empty dict of fixed features has each column copied apart."""
    return gen_candidates_scipy(*arguments, fixed_features=fixed_features or None, **options)


class LogEI(AcquisitionFunction):
    """BoTorch's LogExpectedImprovement of a fitted SingleTaskGP, with its gradient written out."""

    def __init__(self, model, best):
        super().__init__(model.eval().requires_grad_(False))
        self.inputs, _, self.factor, _, weights = factorised(model)
        self.best, self.weights = best, weights[:, None]
        self.lengthscale, scale = model.covar_module.lengthscale.numpy(), model.outcome_transform
        self.norms = (self.inputs**2).sum(1, keepdims=True)
        self.target = ((best - scale.means) / scale.stdvs - model.mean_module.constant).item()
        self.scale = scale.stdvs.item()

    def forward(self, X):  # noqa: N803
        value, slope = map(torch.from_numpy, self.value_and_slope(X.detach().numpy()[:, 0]))
        return value + ((X - X.detach())[:, 0] * slope).sum(1)

    def value_and_slope(self, x):
        z = (x - 0.5) / self.lengthscale
        cross = np.exp(self.inputs @ z.T - 0.5 * (self.norms + (z * z).sum(1)))
        explained, _ = dtrtrs(self.factor, cross, lower=True)
        std = np.sqrt(np.maximum(1 - (explained**2).sum(0), 1e-12 / self.scale**2))
        u = (self.weights[:, 0] @ cross - self.target) / std
        # EI = std·φ(u)·(1 + u·Φ/φ). Far below the best, the last factor tends to 1/u²; far above,
        # φ cancels, so u is capped inside it.
        ratio = math.sqrt(math.pi / 2) * erfcx(-np.minimum(u, 30) / math.sqrt(2))
        rest = np.where(u < -1e4, 1 / u**2, 1 + u * ratio)
        value = (
            np.log(self.scale * std * rest / math.sqrt(2 * math.pi)) - np.minimum(u, 30) ** 2 / 2
        )
        solved, _ = dtrtrs(self.factor, explained, lower=True, trans=1)
        pull = cross * (self.weights * ratio - solved / std) / (std * rest)
        return value, (pull.T @ self.inputs - pull.sum(0)[:, None] * z) / self.lengthscale

    def check(self, x):
        x = x[:, None].clone().requires_grad_()
        assert_same(self(x), LogExpectedImprovement(self.model, self.best)(x), [x])
