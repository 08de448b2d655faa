"""SingleTaskGP's own loss and log-EI, without GPyTorch's copies of the training inputs.

In hundreds of dimensions those copies take most of BoTorch's time. The model, its priors and both
optimisers stay BoTorch's, and every refit is checked against GPyTorch's numbers. No timing uses this.
"""

import math

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction, LogExpectedImprovement
from botorch.generation.gen import gen_candidates_scipy
from botorch.optim.closures import ForwardBackwardClosure
from scipy.linalg.lapack import dtrtrs
from scipy.special import erfcx


def kernel(model, a, b):
    a, b = ((x - 0.5) / model.covar_module.lengthscale for x in (a, b))
    return torch.exp(torch.addmm(-0.5 * (a * a).sum(1)[:, None] - 0.5 * (b * b).sum(1), a, b.T))


def factorised(model):
    """The covariance of the targets, its Cholesky factor, the residuals and their weights."""
    (x,) = model.train_inputs
    covariance = kernel(model, x, x) + torch.diag(model.likelihood.noise.expand(len(x)))
    factor = torch.linalg.cholesky(covariance.detach())
    residual = model.train_targets - model.mean_module.constant
    return covariance, factor, residual, torch.cholesky_solve(residual.detach()[:, None], factor)


def loss_closure(mll):
    """For `fit_gpytorch_mll`: minus the marginal likelihood and priors, a row."""
    model = mll.model

    def loss():
        covariance, factor, residual, weights = factorised(model)
        fit = residual @ weights[:, 0]
        n = len(residual)
        value = 0.5 * fit + factor.diagonal().log().sum() + 0.5 * n * math.log(2 * math.pi)
        slope = torch.addmm(torch.cholesky_inverse(factor), weights, weights.T, alpha=-1)
        tangent = 0.5 * (slope * covariance).sum() + fit  # has the gradient of `value`
        priors = sum(p.log_prob(get(m)).sum() for _, m, p, get, _ in model.named_priors())
        return (value.detach() + tangent - tangent.detach() - priors) / n

    torch.testing.assert_close(loss(), -mll(model(*model.train_inputs), model.train_targets))
    return ForwardBackwardClosure(loss, dict(mll.named_parameters()))


def candidates(*arguments, fixed_features, **options):
    """For `optimize_acqf`, whose empty dict of fixed features has each column copied apart."""
    return gen_candidates_scipy(*arguments, fixed_features=fixed_features or None, **options)


class LogEI(AcquisitionFunction):
    """BoTorch's LogExpectedImprovement of a fitted SingleTaskGP, with its gradient written out."""

    def __init__(self, model, best):
        super().__init__(model.eval().requires_grad_(False))
        _, factor, _, weights = factorised(model)
        self.best, self.factor, self.weights = best, np.asfortranarray(factor), weights.numpy()
        self.lengthscale, scale = model.covar_module.lengthscale.numpy(), model.outcome_transform
        self.inputs = (model.train_inputs[0].numpy() - 0.5) / self.lengthscale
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
        values = self(x), LogExpectedImprovement(self.model, self.best)(x)
        slopes = [torch.autograd.grad(value.sum(), x) for value in values]
        torch.testing.assert_close(*zip(values, slopes, strict=True), rtol=1e-4, atol=1e-6)
