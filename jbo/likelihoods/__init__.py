"""Densities `p(y | f)` of a value given the latent function, for `GaussianProcess(likelihood=)`."""

from jbo.likelihoods._base import Likelihood
from jbo.likelihoods._standard import Bernoulli, Poisson, StudentT

__all__ = ["Bernoulli", "Likelihood", "Poisson", "StudentT"]
