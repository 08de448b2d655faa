"""Priors over functions, and the posteriors that they give."""

from jbo.models._base import Model, Posterior
from jbo.models._bayesian import FullyBayesian
from jbo.models._gp import GaussianProcess
from jbo.models._linear import BayesianLinear
from jbo.models._sparse import SparseGP

__all__ = ["BayesianLinear", "FullyBayesian", "GaussianProcess", "Model", "Posterior", "SparseGP"]
