"""What a point is worth trying for. Batches, noise and constraints compose with each of these."""

from jbo.acquisitions._augmented import AugmentedLogEI
from jbo.acquisitions._bare import evaluate
from jbo.acquisitions._base import Acquisition, Marginal
from jbo.acquisitions._belief import Belief
from jbo.acquisitions._entropy import MaxValueEntropy
from jbo.acquisitions._knowledge import KnowledgeGradient
from jbo.acquisitions._marginal import UCB, LogEI, LogPI
from jbo.acquisitions._objectives import LogEHVI, Scalarized
from jbo.acquisitions._thompson import Thompson

__all__ = [
    "UCB",
    "Acquisition",
    "AugmentedLogEI",
    "Belief",
    "KnowledgeGradient",
    "LogEHVI",
    "LogEI",
    "LogPI",
    "Marginal",
    "MaxValueEntropy",
    "Scalarized",
    "Thompson",
    "evaluate",
]
