"""Bayesian optimisation in JAX: pure posteriors, a compiled loop and vectorised sweeps."""

from jbo import (
    acquisitions,
    analysis,
    baselines,
    designs,
    features,
    kernels,
    learning,
    likelihoods,
    maximizers,
    means,
    models,
    plot,
    plugins,
    priors,
    problems,
    spaces,
    strategies,
    warps,
)
from jbo._core.dataset import Dataset
from jbo._core.learned import Learned
from jbo._core.pytree import Pytree, static
from jbo.algorithms._bayes import BayesOpt
from jbo.algorithms._trust import TrustRegion
from jbo.benchmarking._benchmark import benchmark
from jbo.benchmarking._found import Benchmark
from jbo.host._checkpoint import load, save
from jbo.host._pretrain import pretrain
from jbo.host._study import Study
from jbo.host._sweep import grid, sweep
from jbo.loop._ask_tell import ask, cancel, tell
from jbo.loop._init import init, resize
from jbo.loop._observe import observe
from jbo.loop._recommend import recommend
from jbo.loop._result import Result, result
from jbo.loop._run import maximize, minimize, run
from jbo.loop._state import State
from jbo.loop._surrogate import surrogate
from jbo.models._fit import fit
from jbo.models._regression import (
    condition,
    leave_one_out,
    log_evidence,
    predict,
    predict_joint,
    sample,
    sample_function,
    update,
)
from jbo.rows._outcome import Outcome
from jbo.rows._rows import Status
from jbo.spaces._inputs import active, labels
from jbo.strategies._base import RandomSearch

__version__ = "0.2.0"

__all__ = [
    "BayesOpt",
    "Benchmark",
    "Dataset",
    "Learned",
    "Outcome",
    "Pytree",
    "RandomSearch",
    "Result",
    "State",
    "Status",
    "Study",
    "TrustRegion",
    "acquisitions",
    "active",
    "analysis",
    "ask",
    "baselines",
    "benchmark",
    "cancel",
    "condition",
    "designs",
    "features",
    "fit",
    "grid",
    "init",
    "kernels",
    "labels",
    "learning",
    "leave_one_out",
    "likelihoods",
    "load",
    "log_evidence",
    "maximize",
    "maximizers",
    "means",
    "minimize",
    "models",
    "observe",
    "plot",
    "plugins",
    "predict",
    "predict_joint",
    "pretrain",
    "priors",
    "problems",
    "recommend",
    "resize",
    "result",
    "run",
    "sample",
    "sample_function",
    "save",
    "spaces",
    "static",
    "strategies",
    "surrogate",
    "sweep",
    "tell",
    "update",
    "warps",
]
