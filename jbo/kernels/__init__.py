"""Covariance functions. They add and multiply, with each other and with numbers."""

from jbo.kernels._base import Constant, Kernel
from jbo.kernels._linear import Linear
from jbo.kernels._periodic import Periodic
from jbo.kernels._stationary import (
    RBF,
    Matern12,
    Matern32,
    Matern52,
    RationalQuadratic,
    Stationary,
)
from jbo.kernels._subspace import Subspace
from jbo.kernels._tanimoto import Tanimoto

__all__ = [
    "RBF",
    "Constant",
    "Kernel",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Periodic",
    "RationalQuadratic",
    "Stationary",
    "Subspace",
    "Tanimoto",
]
