"""The rivals that a paper compares with, as ordinary strategies.

Each evaluates at a `Fidelity`'s upper level. Those that learn go by the order of the trials: the
feasible ones by their value, or with several objectives by how many beat them; then the others by
their violation; then failures.
"""

from jbo.baselines._cma import CMAES
from jbo.baselines._sobol import Sobol
from jbo.baselines._tpe import TPE

__all__ = ["CMAES", "TPE", "Sobol"]
