"""Bayesian optimisation: a design, then fit a model and maximise an acquisition."""

from functools import partial
from typing import Any, Self

from jbo._core.checks import as_count, check_type
from jbo._core.pytree import static
from jbo.acquisitions import Acquisition, AugmentedLogEI, LogEHVI, Scalarized
from jbo.acquisitions._base import check_objectives
from jbo.designs import Design
from jbo.learning import Learner, Models, Observations
from jbo.learning._learner import memories_in
from jbo.maximizers import Maximizer
from jbo.models import Model
from jbo.plugins import Guess, Plugin, Plugins
from jbo.spaces._space import Space
from jbo.strategies import Context, Proposal, Strategy, after_design, maximize_acquisition
from jbo.warps._base import Warp


class BayesOpt(Strategy, kw_only=True):
    """After `num_initial` points of `design`, each point maximises `acquisition` under `model`.

    The model sees inputs in the unit cube, and values through `warp`. Its `None` and `Learned`
    hyperparameters are refitted as results arrive, with one copy for each objective and
    constraint. `None` picks the tuned default for the problem, which may change between releases.

    `guess` is `{name: value}` for some of the parameters, or a point of a `Box`: see
    `plugins.Guess`. `past` is what `pretrain` has learned, and `plugins` are any others.

    >>> strategy = jbo.BayesOpt(
    ...     model=jbo.models.GaussianProcess(kernel=jbo.kernels.RBF()),
    ...     acquisition=jbo.acquisitions.UCB(beta=4.0),
    ...     guess={"rate": 3e-4},
    ... )
    """

    model: Model | None = None
    acquisition: Acquisition | None = None
    maximizer: Maximizer | None = None
    design: Design | None = None
    num_initial: int | None = static(default=None)
    warp: Warp | None = None
    guess: Any = None
    past: Plugin | None = None
    plugins: tuple[Plugin, ...] | None = None

    def __post_init__(self) -> None:
        Learner(model=self.model, warp=self.warp)  # which checks them
        check_type(self.acquisition, Acquisition, "acquisition", optional=True)
        check_type(self.maximizer, Maximizer, "maximizer", optional=True)
        check_type(self.design, Design, "design", optional=True)
        if self.num_initial is not None:
            self._set(num_initial=as_count(self.num_initial, "num_initial", minimum=0))
        self._set(guess=Guess(self.guess).point, plugins=Plugins(self.plugins or ()).parts or None)

    def init(self, context: Context) -> Any:
        check_objectives(self.acquisition_for(context), context.gains.shape[1])
        observations = self.observations(self.all_plugins.joined(context))
        return self.all_plugins.init(context, self._learner.init(observations))

    def propose(self, context: Context) -> Proposal:
        rest = partial(
            after_design, step=self._step, design=self.design, num_initial=self.num_initial
        )
        return self.all_plugins.propose(context, rest)

    def observations(self, context: Context) -> Observations:
        """What is modelled. A subclass may add columns, which its acquisition can then predict."""
        return context.observations

    def _step(self, context: Context) -> Proposal:
        models, memory = self._learner.fit(self.observations(context), context.memory)
        acquisition = self.acquisition_for(context)
        found = maximize_acquisition(acquisition, context, models, maximizer=self.maximizer)
        return found.replace(memory=memory)

    def final_models(self, context: Context) -> Models:
        observations = self.observations(self.all_plugins.joined(context))
        return self._learner.converged(observations, *memories_in(context.memory)[:1])

    def checked_for(self, space: Space) -> Self:
        return super().checked_for(space).replace(guess=Guess(self.guess).checked_for(space).point)

    @property
    def all_plugins(self) -> Plugins:
        guess = None if self.guess is None else Guess(self.guess)
        parts = self.past, guess, *(self.plugins or ())
        return Plugins([part for part in parts if part is not None])

    @property
    def _learner(self) -> Learner:
        return Learner().replace(model=self.model, warp=self.warp)  # which are checked

    def acquisition_for(self, context: Context) -> Acquisition:
        defaults, count = (AugmentedLogEI(), LogEHVI(), Scalarized()), context.gains.shape[1]
        return self.acquisition or next(a for a in defaults if count in a.objectives)
