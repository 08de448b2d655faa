"""Fit a warp and a model to each column, and keep them up to date."""

from functools import partial
from typing import Any, TypeGuard

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import bounded, statistics
from jbo._core.checks import check_type
from jbo._core.coordinates import Coordinates
from jbo._core.learned import check_starts, is_learned, unfitted
from jbo._core.pytree import Pytree, select, take
from jbo._core.sizes import smallest_fit
from jbo._core.solver import bfgs
from jbo._core.special import greatest
from jbo.kernels import Matern52
from jbo.learning._branches import branch_kernel
from jbo.learning._defaults import loop_defaults
from jbo.learning._fitted import FittedModel, per_column
from jbo.learning._hooks import Draft
from jbo.learning._models import Models
from jbo.learning._observations import CONSTRAINT, OBJECTIVE, Observations, Output
from jbo.learning._thinning import MOST_ROWS, most_rows_of, thinned
from jbo.means import Dome
from jbo.models import BayesianLinear, FullyBayesian, GaussianProcess, Model, SparseGP
from jbo.models._base import check_gradients
from jbo.models._chain import advance, blank_chain
from jbo.models._evidence import Loss
from jbo.models._reflected import Reflected
from jbo.warps import Fenced, Identity, Power, Standardize
from jbo.warps._base import Warp

_STEPS, _FIRST_STEPS, _ALL_STEPS = 6, 20, 50
_NOISIER = 5.0  # in the logarithm: from the default's start to 0.3 of the values' variance
# In log evidence. A search that is quick to read ripples as noise stops resolving them.
_MARGIN = 30.0
# The share of the rows that must change before a refit.
_EARLY_CHANGE, _CHANGE, _STREAMING_CHANGE = 0.05, 0.02, 0.1
_CHAIN_STREAM = 2**31 - 2  # far from any that a strategy derives from the step's key
_SETTLED = 1000  # results after which a streaming model's last fit is a close start for the next


class Memory(Pytree):
    start: tuple[Any, ...]  # the last fit's coordinates, their inverse Hessian, and any chain
    fitted_rows: Array
    streamed: FittedModel | None = None  # kept between fits, if the model streams
    streamed_rows: Any = None


def is_memory(node: Any) -> bool:
    return isinstance(node, Memory)


def memories_in(tree: Any) -> list[Memory]:
    return list(filter(is_memory, jax.tree.leaves(tree, is_leaf=is_memory)))


class Learner(Pytree, kw_only=True):
    """Fits a copy of `warp` and `model` to each column. `None` picks the default, as in `BayesOpt`.

    It maximises `log p(warp(y) | x, θ) + Σ log warp'(y) + log p(θ)` by a few BFGS steps from the
    last fit, or from a smooth and noisy start if that is better by 30, once over 2% of the rows
    have changed, and either three rows or over 5%. A model that `streams` is refitted at 10%, from
    the last fit alone, and takes in the rows between by `update`. The default model reads at most
    1,024 rows, and 4,096 values and derivatives: the best, the latest, and a spread of the others.

    >>> learner = jbo.learning.Learner(warp=jbo.warps.Standardize())
    """

    model: Model | None = None
    warp: Warp | None = None

    def __post_init__(self) -> None:
        check_type(self.model, Model, "model", optional=True)
        check_type(self.warp, Warp, "warp", optional=True)
        check_starts(self.model)

    def init(self, observations: Observations) -> Any:
        """The first memory for `fit`, to be kept in a strategy's."""
        model, count = self._parts(observations)[0], len(observations.roles)
        model.check_rows(min(rows := len(observations.x), self._most_rows(observations) or rows))
        one_row = jax.eval_shape(lambda: observations.with_rows(lambda rows: rows[:1]))

        def coordinates(seen: Observations) -> tuple[Array, Array]:
            loss, data, *_ = self._loss(seen, seen.outputs(0))
            if data.width > 1:  # to refuse Matern12 now, not after the design
                loss(jnp.zeros(loss.size))
            return jnp.zeros(loss.size), jnp.zeros(Coordinates(loss.parts[0]).size)

        size, own = (vector.shape for vector in jax.eval_shape(coordinates, one_row))
        stack, nothing = (count,) * (count > 1), jnp.zeros(len(observations.x), bool)
        memory = Memory((jnp.zeros(stack + size), jnp.zeros(stack + 2 * size)), nothing)
        if _is_to_sample(model):
            chain = blank_chain(model.num_samples, own[0], stack)
            return memory.replace(start=(*memory.start, chain))
        if not model.streams:
            return memory
        columns = jax.eval_shape(self._fit_all, one_row, memory.start, 0)[0]
        return memory.replace(streamed=jax.tree.map(jnp.zeros_like, columns), streamed_rows=nothing)

    def fit(
        self, observations: Observations, memory: Any, *, steps: int | None = None
    ) -> tuple[Models, Any]:
        """The models, and the next memory.

        With `steps`, it refits now, for that many from each start, and keeps the better end.
        """
        finished = observations.mask.any(axis=1) | observations.failed
        finished = jnp.pad(finished, (0, len(memory.fitted_rows) - len(finished)))
        changed = jnp.sum(finished != memory.fitted_rows)
        kept = jnp.sum(finished & memory.fitted_rows)
        if memory.streamed is not None and steps is None:
            due = (changed > _STREAMING_CHANGE * kept) | jnp.any(memory.streamed_rows & ~finished)
            effort = jnp.where(kept > _SETTLED, _STEPS, _FIRST_STEPS)
            memory = self._stream(observations, memory, finished, due, effort)
            return Models.of(self, observations, memory.streamed), memory
        patience = jnp.maximum(_CHANGE * kept, jnp.minimum(_EARLY_CHANGE * kept, 2))
        due = (changed > patience) | (steps is not None)
        usual = _STEPS + 1  # one is the noisy start's
        budget = due * jnp.where(kept > 0, usual, _FIRST_STEPS) if steps is None else steps
        most_rows = self._most_rows(observations)
        if most_rows and len(observations.x) > most_rows:
            observations = thinned(observations, most_rows)
        columns, start = self._fit_all(observations, memory.start, budget, steps is not None)
        fitted = jnp.where(due, finished, memory.fitted_rows)
        models = Models.of(self, observations, columns).replace(most_rows=most_rows)
        return models, memory.replace(start=start, fitted_rows=fitted)

    def converged(self, observations: Observations, memory: Any = None) -> Models:
        """The models fitted to the end: from `memory`, or else from the priors.

        They are of every row; but the default model's, of at most 2,048.
        """
        memory = self.init(observations) if memory is None else memory
        models, most = (
            self.fit(observations, memory, steps=_ALL_STEPS)[0],
            self._most_rows(observations, 2),
        )
        is_whole = most is None or len(observations.x) <= most
        return models.over(observations if is_whole else thinned(observations, most))

    def _most_rows(self, observations: Observations, times: int = 1) -> Any:
        return most_rows_of(observations, times * MOST_ROWS) if self.model is None else None

    def _stream(
        self, observations: Observations, memory: Memory, finished: Array, due: Array, steps: Array
    ) -> Any:
        def refit(count: int) -> Memory:
            if count == 0:
                return memory
            first = observations.with_rows(lambda rows: rows[:count])
            columns, start = self._fit_all(first, memory.start, steps)
            return select(due, Memory(start, finished, columns, finished), memory)

        def take_in(memory: Any) -> Memory:
            row = jnp.argmax(finished & ~memory.streamed_rows)
            new = observations.with_rows(lambda rows: rows[row][None])

            def updated(one: FittedModel, column: Output) -> FittedModel:
                posterior = one.posterior.update(one.as_seen(column, new.space.embed(new.x)))
                return one.replace(posterior=posterior, ok=one.ok & posterior.ok)

            streamed = per_column(updated, memory.streamed, new.outputs(new.index_of()))
            rows = memory.streamed_rows.at[row].set(True)
            return memory.replace(streamed=streamed, streamed_rows=rows)

        used = jnp.max(finished * jnp.arange(1, len(finished) + 1), initial=1)
        refitted = smallest_fit((0, *observations.sizes.rare_rows), due * used, refit)

        def is_behind(memory: Any) -> Array:
            return jnp.any(finished & ~memory.streamed_rows)

        return bounded.while_loop(is_behind, take_in, refitted, len(finished))

    def _parts(self, observations: Observations) -> tuple[Model, Warp]:
        space = observations.space
        kernel = branch_kernel(space) if space.conditions else Matern52()
        # Fronts often run along the faces, and a nonlinear warp would distort a hypervolume.
        several = observations.roles.count(OBJECTIVE) > 1
        model = self.model or GaussianProcess(kernel=kernel, mean=None if several else Dome())
        if likelihood := getattr(model, "likelihood", ()):
            _check_likelihood(likelihood, self.warp, observations.roles)
            return model, self.warp or Identity()
        has_evidence = type(model).log_evidence is not Model.log_evidence  # to learn a power by
        warp: Warp = Power() if has_evidence and not several else Standardize()
        if several or CONSTRAINT in observations.roles:
            warp = Fenced(warp, objectives=several)
        return model, self.warp or warp

    def _fit_all(
        self, seen: Observations, start: Any, steps: Any, thorough: bool = False
    ) -> tuple[FittedModel, Any]:
        columns = seen.outputs(seen.index_of())
        fit = partial(self._fit_one, seen, steps=steps, thorough=thorough)
        if len(seen.roles) == 1:
            return fit(columns, start)
        return lax.map(lambda pair: fit(*pair), (columns, start))

    def _loss(self, observations: Observations, column: Output) -> tuple[Loss, Any, Array, Array]:
        (model, warp), space = self._parts(observations), observations.space
        model = model.model if _is_to_sample(model) else model
        worst, best = statistics.extremes(column.gains, column.told)
        data, varied = column.data(space.embed(observations.x), worst), best > worst
        defaults = loop_defaults(data, space, column.sign, varied, warp.keeps_units)
        draft = Draft(model, self.model is None, defaults, column, observations)
        draft = observations.plugins.draft(draft)
        draft = observations.plugins.prior(
            draft._replace(model=draft.model.with_defaults(draft.defaults))
        )
        check_gradients(data, model.uses_gradients, model)
        readings = data.num_readings

        def log_evidence(parts: Any) -> Array:
            _, y, log_slope = parts[1]()
            of_gains = _of_gains(parts[0], warp, column.sign)
            evidence = of_gains.log_evidence(data.warped(y, log_slope))
            return evidence + jnp.sum(readings * log_slope)

        located = warp.locate(data.y, column.told, data.mask, column.is_constraint)
        return Loss((draft.model, located), log_evidence), data, worst, varied

    def _fit_one(
        self, observations: Observations, column: Output, start: Any, steps: Any, thorough: bool
    ) -> tuple[FittedModel, Any]:
        loss, data, worst, varied = self._loss(observations, column)
        model, warp = self._parts(observations)
        ok: Any = True
        if loss.size:
            most = steps if isinstance(steps, int) else _FIRST_STEPS
            steps *= varied  # equal values teach nothing
            search = partial(
                bfgs,
                loss,
                bounds=loss.search_box(),
                steps=steps,
                most_steps=most,
                first_step=0.5,
                tolerance=0.05,
            )
            rival = None if model.streams else _noisy_start(loss)
            if thorough and rival is not None:  # the better start need not have the better end
                starts = jnp.stack([start[0], rival]), jnp.stack([start[1], 0 * start[1]])
                ends = lax.map(lambda one: search(one[0], inverse_hessian=one[1]), starts)
                found = take(ends, jnp.argmin(ends.value))
            else:
                found = search(start[0], inverse_hessian=start[1], rival=rival, margin=_MARGIN)
            start = found.x, found.inverse_hessian, *start[2:]
            ok = (steps == 0) | jnp.isfinite(found.value)
        prior, located = loss.at(start[0])[0]
        if _is_to_sample(model):
            # The warp is held at its best fit, so that every sample scores the same gains.
            own = Loss(loss.parts[0], lambda one: loss.log_evidence((one, located)))
            key = jax.random.fold_in(observations.key, _CHAIN_STREAM)
            chain = advance(own, start[2], start[0][: own.size], key, steps > 0)
            prior, start = model.at_draws(own, chain.draws), (*start[:2], chain)
        bijection, y, log_slope = located()
        of_gains, seen = _of_gains(prior, warp, column.sign), data.warped(y, log_slope)
        posterior = of_gains.condition(seen)
        spread = statistics.centre_and_scale(y, data.mask)[1] if warp.keeps_units else jnp.ones(())
        return FittedModel(
            prior=prior,
            posterior=posterior,
            spread=spread,
            ok=jnp.asarray(ok & posterior.ok),
            of_gains=of_gains,
            bijection=bijection,
            sign=column.sign,
            worst=worst,
            warped_worst=-greatest(-y),
            told_noise=None if prior.streams else seen.noise_variance,
        ), start


def _check_likelihood(likelihood: Any, warp: Warp | None, roles: tuple[str, ...]) -> None:
    refusal = f"{type(likelihood).__name__} takes only whole numbers, and so cannot model"
    if likelihood.is_discrete and warp is not None and not warp.keeps_units:
        raise ValueError(f"{refusal} values through the warp {type(warp).__name__}: leave it out")
    if likelihood.is_discrete and (others := set(roles) - {OBJECTIVE}):
        raise ValueError(f"{refusal} the {min(others)} too, as a strategy's one model must")


def _noisy_start(loss: Loss) -> Array | None:
    """A fit that has taken noise for short lengthscales has no gradient that leads back."""
    noise = getattr(loss.parts[0], "noise_variance", None)
    return loss.spread(lambda p: _NOISIER * (p is noise)) if is_learned(noise) else None


def _is_to_sample(model: Model) -> TypeGuard[FullyBayesian]:
    return isinstance(model, FullyBayesian) and bool(unfitted(model))


def _of_gains(model: Model, warp: Warp, sign: Array) -> Model:
    """A model's mean is in the user's sign. Only our own can be negated."""
    if isinstance(model, FullyBayesian):
        return model.mapped(lambda one: _of_gains(one, warp, sign))
    ours = GaussianProcess, SparseGP, BayesianLinear
    is_ours = type(model).condition in (kind.condition for kind in ours)
    return Reflected(model, sign) if warp.keeps_units and not is_ours else model.signed_by(sign)
