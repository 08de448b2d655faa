"""Bayesian optimisation: a design, then fit a model and maximise an acquisition."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core.checks import as_count, check_type
from jbo._core.lanes import smallest_fit
from jbo._core.learned import check_starts
from jbo._core.pytree import Pytree, each, select, static
from jbo.acquisitions import Acquisition, LogEHVI, Scalarized
from jbo.designs import Design, Sobol
from jbo.maximizers import Maximizer
from jbo.models import GaussianProcess, Model
from jbo.strategies._base import Context, Proposal, Strategy
from jbo.strategies._batch import Chooser, known_points
from jbo.strategies._defaults import AugmentedEI, DomedProcess, Layout
from jbo.strategies._modelling import Fitted, Hyperparameters, Modeller, outputs_of
from jbo.strategies._outliers import Fenced
from jbo.warps import Power, Standardize, Warp

_NUM_INITIAL = 10
_MIN_SUCCESSES = 3
_SAME_POINT = 0.01  # of a design's spacing, which allows for a point written down to three digits
_MAX_SKIP = 2**14
_FIT_STEPS, _FIRST_FIT_STEPS = 6, 20
_REFIT_GROWTH = 1.02  # how much the data must have grown before they are fitted again
_STREAMING_REFIT_GROWTH = 1.1
_SETTLED = 1000  # results after which a streaming model's last fit is a close start for the next


class Memory(Pytree):
    hyperparameters: Hyperparameters
    fitted_on: Array  # how many results the last fit saw
    fitted: Fitted | None = None  # kept between fits, if the model streams
    absorbed: Array | None = None  # the rows that `fitted` has seen


class BayesOpt(Strategy, kw_only=True):
    """After `num_initial` points of `design`, each point maximises `acquisition` under `model`.

    The model sees inputs in the unit cube, and values through `warp`. Its `None` and `Learned`
    hyperparameters are refitted as results arrive, with one copy for each objective and
    constraint. `None` picks the tuned default for the problem, which may change between releases.

    >>> strategy = jbo.BayesOpt(
    ...     model=jbo.models.GaussianProcess(kernel=jbo.kernels.RBF()),
    ...     acquisition=jbo.acquisitions.UCB(beta=4.0),
    ... )
    """

    model: Model | None = None
    acquisition: Acquisition | None = None
    maximizer: Maximizer | None = None
    design: Design | None = None
    num_initial: int | None = static(default=None)
    warp: Warp | None = None

    def __post_init__(self) -> None:
        kinds = {
            "model": Model,
            "acquisition": Acquisition,
            "maximizer": Maximizer,
            "design": Design,
            "warp": Warp,
        }
        for name, kind in kinds.items():
            if getattr(self, name) is not None:
                check_type(getattr(self, name), kind, name)
        if self.num_initial is not None:
            self._set(num_initial=as_count(self.num_initial, "num_initial", minimum=0))
        check_starts(self.model)

    def init(self, context: Context) -> Any:
        self._acquisition(context)
        modeller = self._modeller(context)
        modeller.model._check_rows(len(context.x))
        memory = Memory(modeller.start(context), jnp.zeros((), int))
        if not modeller.model.streams:
            return memory
        shapes = jax.eval_shape(
            lambda: modeller.fit(context._first(1), memory.hyperparameters, 0)[1]
        )
        fitted = jax.tree.map(jnp.zeros_like, shapes)
        return memory.replace(fitted=fitted, absorbed=jnp.zeros_like(context.done))

    def propose(self, context: Context) -> Proposal:
        return self._propose(context, lambda fitted, known: None)

    def _propose(self, context: Context, region: Any) -> Proposal:
        live = context.done | context.failed | context.pending
        designing = self._is_designing(jnp.sum(live), jnp.sum(context.done))
        points = self._design_points(context, designing)
        no_scores = jnp.full(context.count, jnp.nan)
        from_design = Proposal(points, context.memory, no_scores, jnp.asarray(False))
        streams = self._modeller(context).model.streams

        def step(rows: int) -> Proposal:
            if rows == 0:
                return from_design
            seen = context if streams else context._first(rows)
            memory, fitted = self._stream(seen) if streams else self._refit(seen)
            known = known_points(seen, fitted)
            acquisition, box = self._acquisition(seen), region(fitted, known)
            points, scores = Chooser(acquisition, seen, fitted, known, self.maximizer, box).batch()
            return Proposal(points, memory, scores, fitted.broken | jnp.isnan(scores).any())

        sizes = context._plan.rows
        sizes = (sizes[0], sizes[-1]) if streams and len(sizes) > 2 else sizes
        from_model = smallest_fit(sizes, jnp.where(designing, 0, context.num_trials), step)
        return select(designing, from_design, from_model)

    def _design_points(self, context: Context, designing: Array) -> Array:
        """The design's next points; or later ones, if results at those were observed already."""
        size, dim = max(self._num_initial, 1), context.x.shape[1]
        near = _SAME_POINT / max(size, _NUM_INITIAL)

        def look(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            skip = carry[1]
            indices = context._design_index + skip + jnp.arange(context.count)
            points = (self.design or Sobol())._points(context._design_key, indices, size, dim)
            repeats = context._domain.repeats(points, context.x, near)
            return points, jnp.maximum(2 * skip, 1), repeats & (skip < _MAX_SKIP)

        start = jnp.full((context.count, dim), 0.5, float), jnp.zeros((), int), designing
        return lax.while_loop(lambda carry: carry[2], look, start)[0]

    def _refit(self, context: Context) -> tuple[Memory, Fitted]:
        memory, due = context.memory, self._refit_is_due(context, _REFIT_GROWTH)
        steps = due * jnp.where(memory.fitted_on > 0, _FIT_STEPS, _FIRST_FIT_STEPS)
        found, fitted = self._modeller(context).fit(context, memory.hyperparameters, steps)
        return Memory(found, jnp.where(due, _num_results(context), memory.fitted_on)), fitted

    def _stream(self, context: Context) -> tuple[Memory, Fitted]:
        """Refit as the data grow by a tenth; between refits, fold in only the new rows."""
        memory, finished = context.memory, context.done | context.failed
        due = self._refit_is_due(context, _STREAMING_REFIT_GROWTH)
        steps = jnp.where(memory.fitted_on > _SETTLED, _FIT_STEPS, _FIRST_FIT_STEPS)

        def refit(rows: int) -> Memory:
            if rows == 0:
                return memory
            found, fitted = self._modeller(context).fit(
                context._first(rows), memory.hyperparameters, steps
            )
            return select(due, Memory(found, _num_results(context), fitted, finished), memory)

        def absorb(memory: Any) -> Memory:
            row = jnp.argmax(finished & ~memory.absorbed)
            new = context._rows(row[None])
            x = new._embed(new.x)
            fitted = each(
                lambda one, output: one.updated(x, output), memory.fitted, outputs_of(new)
            )
            return memory.replace(fitted=fitted, absorbed=memory.absorbed.at[row].set(True))

        # Refits are rare and dear to compile, so they get three sizes, about eightfold apart.
        sizes = tuple(sorted({0, *context._plan.rows[::-3][:3]}))
        refitted: Any = smallest_fit(sizes, jnp.where(due, context.num_trials, 0), refit)
        current = lax.while_loop(lambda m: jnp.any(finished & ~m.absorbed), absorb, refitted)
        return current, current.fitted

    @staticmethod
    def _refit_is_due(context: Context, growth: float) -> Array:
        return _num_results(context) > growth * context.memory.fitted_on

    @property
    def _num_initial(self) -> int:
        return _NUM_INITIAL if self.num_initial is None else self.num_initial

    def _is_designing(self, num_live: Any, num_done: Any) -> Any:
        needed = max(1, min(self._num_initial, _MIN_SUCCESSES))
        return (num_live < self._num_initial) | (num_done < needed)

    def _skips_model(self, num_live: int, num_done: int) -> bool:
        return self._is_designing(num_live, num_done)

    def _hyperparameters(self, memory: Any) -> Hyperparameters:
        return memory.hyperparameters

    def _modeller(self, context: Context) -> Modeller:
        layout = Layout.of(context._domain.space)
        if context.gains.shape[1] > 1:
            # Fronts often run along the faces, and a nonlinear warp would distort a hypervolume.
            warp = self.warp or Fenced(Standardize(), objectives=True)
            return Modeller(self.model or GaussianProcess(mean=None), warp, layout)
        model = self.model or DomedProcess(mean=None, domed=layout.domed)
        warp = Fenced(Power(), objectives=False) if context.constraints.shape[1] else Power()
        return Modeller(model, self.warp or warp, layout)

    def _acquisition(self, context: Context) -> Acquisition:
        count = context.gains.shape[1]
        if self.acquisition is None:
            is_grid = Layout.of(context._domain.space).is_grid
            defaults = AugmentedEI(polishes=not is_grid), LogEHVI(), Scalarized()
            return next(a for a in defaults if count in a.objectives)
        if count not in self.acquisition.objectives:
            raise ValueError(
                f"{type(self.acquisition).__name__} does not support num_objectives={count}: "
                "LogEHVI takes two or three, Scalarized two or more, and the others one"
            )
        return self.acquisition


def _num_results(context: Context) -> Array:
    return jnp.sum(context.done | context.failed)
