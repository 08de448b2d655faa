"""Bayesian optimisation: a design, then fit a model and maximise an acquisition."""

from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp

from jbo._core.checks import as_count, check_type
from jbo._core.pytree import static
from jbo.acquisitions import Acquisition, AugmentedLogEI, LogEHVI, Scalarized
from jbo.acquisitions._base import check_objectives
from jbo.designs import Design, Sobol
from jbo.learning import Learner, Observations
from jbo.learning._past import Past, check_takes_past
from jbo.maximizers import Maximizer
from jbo.models import Model
from jbo.spaces import Region
from jbo.strategies._base import Context, Proposal, Strategy
from jbo.strategies._design import after_design
from jbo.strategies._guess import Guess, as_guess, check_guess
from jbo.strategies._maximize import maximize_acquisition
from jbo.strategies._starts import Starts
from jbo.warps._base import Warp

# Half of a past's design is spread out: its own starts are too alike to show that it is wrong.
_NUM_WITH_PAST, _NUM_WITH_GUESS = 8, 5


class BayesOpt(Strategy, kw_only=True):
    """After `num_initial` points of `design`, each point maximises `acquisition` under `model`.

    The model sees inputs in the unit cube, and values through `warp`. Its `None` and `Learned`
    hyperparameters are refitted as results arrive, with one copy for each objective and
    constraint. `None` picks the tuned default for the problem, which may change between releases.

    `guess` is `{name: value}` for some of the parameters, or a point of a `Box`. It is tried first.
    After n trials the acquisition is multiplied by `π(x)^(3 / n)`, where π is a Cauchy density
    around it, of a fifth of each range (Hvarfner and others 2022, "πBO: augmenting acquisition
    functions with user beliefs for Bayesian optimization").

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
    _past: Past | None = None  # set by `pretrain`

    def __post_init__(self) -> None:
        Learner(model=self.model, warp=self.warp)  # which checks them
        check_type(self.acquisition, Acquisition, "acquisition", optional=True)
        check_type(self.maximizer, Maximizer, "maximizer", optional=True)
        check_type(self.design, Design, "design", optional=True)
        if self.num_initial is not None:
            self._set(num_initial=as_count(self.num_initial, "num_initial", minimum=0))
        if self.guess is not None:
            self._set(guess=as_guess(self.guess))

    def init(self, context: Context) -> Any:
        check_objectives(self._acquisition(context), context.gains.shape[1])
        memory = self._learner.init(self.observations(context))
        return memory if self.guess is None else (memory, jnp.asarray(True))

    def propose(self, context: Context) -> Proposal:
        return self._after_design(context, self._step)

    def observations(self, context: Context) -> Observations:
        """What is modelled. A subclass may add columns, which its acquisition can then predict."""
        return context.observations

    def _step(self, context: Context, narrow: Callable[..., Region] | None = None) -> Proposal:
        models, memory = self._learner.fit(self.observations(context), context.memory)
        region = narrow(context.region, models) if narrow else context.region
        found = maximize_acquisition(
            self._acquisition(context), context, models, region=region, maximizer=self.maximizer
        )
        return found.replace(memory=memory)

    def _after_design(self, context: Context, step: Callable[[Context], Proposal]) -> Proposal:
        design = self.design or Sobol()
        if past := self._past:
            design = Starts(past.starts, design)
        if self.guess is None:
            return after_design(context, step, design=design, num_initial=self._num_initial)
        (memory, is_due), guess = context.memory, Guess.of(self.guess, context)
        context = context.replace(memory=memory, _guess=guess)
        found = after_design(context, step, design=design, num_initial=self._num_initial)
        points = guess.leading(found.points, context, is_due)
        return found.replace(points=points, memory=(found.memory, jnp.zeros_like(is_due)))

    def _checked(self, space: Any) -> Self:
        if past := self._past:
            check_takes_past(self.model)
            past.check(space)
        if self.guess is None:
            return self
        guess = as_guess(self.guess)  # again, in case it came by `replace`
        check_guess(guess, space)
        return self.replace(guess=guess)

    @property
    def _num_initial(self) -> int | None:
        if self.num_initial is not None or (self._past is None and self.guess is None):
            return self.num_initial
        return _NUM_WITH_GUESS if self._past is None else _NUM_WITH_PAST

    @property
    def _learner(self) -> Learner:
        return Learner().replace(model=self.model, warp=self.warp, _past=self._past)  # checked

    def _acquisition(self, context: Context) -> Acquisition:
        defaults, count = (AugmentedLogEI(), LogEHVI(), Scalarized()), context.gains.shape[1]
        return self.acquisition or next(a for a in defaults if count in a.objectives)


def with_past(strategy: BayesOpt, past: Past) -> BayesOpt:
    check_takes_past(strategy.model)
    return strategy.replace(_past=past)
