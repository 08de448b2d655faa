"""From fitted models to a batch of points, chosen one at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri

from jbo._core.lanes import smallest_fit
from jbo._core.pytree import Pytree, each, take
from jbo._core.sobol import sobol
from jbo.acquisitions import Acquisition, Belief
from jbo.acquisitions._base import scorer
from jbo.acquisitions._belief import Fantasies
from jbo.maximizers import Maximizer, MultiStart, Search
from jbo.spaces._domain import Domain
from jbo.strategies._base import Context
from jbo.strategies._modelling import Fitted, outputs_of, warped

_NUM_FANTASIES = 128
_NUM_FRONT_FANTASIES = 32  # with several objectives each has a front to tile, which is dear
_MAX_NOISY = 32  # observed points whose values are fantasised: the most promising
_BELIEF, _SEARCH, _FANTASIES, _FRONT, _SPARES = range(5)  # each has a stream of its own
_LISTING_CHUNK = 4096
_SEPARATION = 2e-3  # in the unit cube, between points in flight


class Known(Pytree):
    """Observed points that an acquisition may have to beat."""

    x: Array  # (r, d), in the unit cube
    gains: Array  # (r, objectives): posterior means, so that a lucky reading sets no record
    done: Array
    feasible: Array
    incumbent: Array  # (d,)
    noise_variance: Array  # told with the incumbent's first objective, and warped


def known_points(context: Context, fitted: Fitted) -> Known:
    m = context.gains.shape[1]
    violation = jnp.sum(jnp.maximum(context.constraints, 0) / _largest(context.constraints), axis=1)

    def leader(gains: Array) -> Array:
        merit = jnp.where(context._feasible().any(), gains, -violation)
        eligible = context._feasible() | (context.done & ~context._feasible().any())
        return jnp.argmax(jnp.where(eligible, merit, -jnp.inf))

    posteriors = take(fitted.posterior, slice(m))
    if fitted.model.streams and m == 1:  # so that a step's cost does not grow with the rows
        incumbent = leader(context.gains[:, 0])
        rows: Any = incumbent[None]
        gains = each(lambda one: one.moments(context._embed(context.x[rows]))[0], posteriors).T
    else:
        rows = slice(None)
        gains = each(lambda one: one._mean_at_data(context._embed(context.x)), posteriors).T
        # With several objectives, the search starts from a random part of the front.
        weights = jax.random.exponential(_key(context, _FRONT), (m,)) if m > 1 else jnp.ones(1)
        incumbent = leader(jnp.sum(weights * gains / fitted.spread[:m], axis=1))
    reading = take(outputs_of(context._rows(incumbent[None])), 0)
    told, _ = warped(reading.data(context.x[:1], fitted.worst[0]), take(fitted.bijection, 0))
    done, feasible = context.done[rows], context._feasible()[rows]
    return Known(
        context.x[rows], gains, done, feasible, context.x[incumbent], told.noise_variance[0]
    )


def _key(context: Context, use: int) -> Array:
    return jax.random.fold_in(context.key, use)


def _largest(values: Array) -> Array:
    return jnp.max(jnp.abs(values), axis=0, initial=jnp.finfo(values.dtype).tiny)


class Chooser(Pytree):
    """Each point maximises the acquisition, given fantasies of those pending and chosen before."""

    acquisition: Acquisition
    context: Context
    fitted: Fitted
    known: Known
    maximizer: Maximizer | None = None
    region: tuple[Array, Array] | None = None  # the whole cube

    def batch(self) -> tuple[Array, Array]:
        """The points (count, d) and their scores (count,)."""
        if not self.acquisition._fantasises:
            return self._batch(0)
        return smallest_fit(self.context._plan.pending, jnp.sum(self.context.pending), self._batch)

    def scores_at(self, unit: Array) -> Array:
        """What one more point would score at `unit` (n, d), with nothing pending."""
        known, anchors, mask = self._anchors(0, 0)
        embed, normals = self.context._embed, self._base_samples(len(mask))
        key = _key(self.context, _BELIEF)
        belief = self._belief(key, jnp.zeros((), int), known, embed(anchors), mask, normals)
        return scorer(self.acquisition, belief)(embed(unit))

    def _anchors(self, earlier: int, max_pending: int) -> tuple[Known, Array, Array]:
        """The points whose values are fantasised, with room for those `earlier` in the batch."""
        x, pending = self.context.x, self.context.pending
        known, noisy, is_noisy = self._split_off_noisy()
        latest = jnp.flatnonzero(pending[::-1], size=max_pending, fill_value=-1)
        anchors = jnp.vstack([jnp.zeros((earlier, x.shape[1])), noisy, x[-1 - latest]])
        return known, anchors, jnp.concatenate([jnp.zeros(earlier, bool), is_noisy, latest >= 0])

    def _batch(self, max_pending: int) -> tuple[Array, Array]:
        context, count = self.context, self.context.count
        earlier = (count - 1) * self.acquisition._fantasises
        known, anchors, mask = self._anchors(earlier, max_pending)
        normals = self._base_samples(len(mask))
        flying = np.r_[:earlier, len(mask) - max_pending : len(mask)]

        def step(
            carry: tuple[Array, Array, Domain], slot: Array
        ) -> tuple[Any, tuple[Array, Array]]:
            anchors, mask, domain = carry
            keys = [_key(context, use) for use in (_BELIEF, _SEARCH)]
            belief_key, search_key = (jax.random.fold_in(k, slot) if count > 1 else k for k in keys)
            inputs = context._embed(anchors)
            belief = self._belief(belief_key, slot, known, inputs, mask, normals)
            in_flight = inputs[flying], mask[flying]
            point, score = self._best(
                scorer(self.acquisition, belief), in_flight, domain, search_key
            )
            if count > 1:
                point, code, _ = domain.nearest(point, _key(context, _SPARES))
                here = (jnp.arange(len(mask)) == slot) & (slot < earlier)
                carry = (
                    jnp.where(here[:, None], point, anchors),
                    mask | here,
                    domain.with_tried(slot, code),
                )
            return carry, (point, score)

        if count == 1:
            return take(step((anchors, mask, context._domain), jnp.zeros((), int))[1], None)
        start = anchors, mask, context._domain.with_room(count)
        return lax.scan(step, start, jnp.arange(count))[1]

    def _split_off_noisy(self) -> tuple[Known, Array, Array]:
        """The observed points that keep their posterior means; and the rest, with their mask."""
        known = self.known
        if not (self.acquisition.noisy and self.acquisition._fantasises):
            return known, known.x[:0], known.done[:0]
        beaten_by = jnp.sum(
            (known.gains[:, None] < known.gains).all(axis=2) & known.feasible, axis=1
        )
        rank = jnp.where(known.done, beaten_by + _MAX_NOISY // 2 * ~known.feasible, jnp.inf)
        rows = jnp.argsort(rank)[:_MAX_NOISY]
        return (
            known.replace(feasible=known.feasible.at[rows].set(False)),
            known.x[rows],
            known.done[rows],
        )

    def _base_samples(self, num_anchors: int) -> Array:
        """Quasi-random normals (outputs, anchors, fantasies), fixed for the whole batch."""
        outputs = len(self.fitted.worst)
        if not num_anchors:
            return jnp.zeros((outputs, 0, 1))
        key = _key(self.context, _FANTASIES)
        count = _NUM_FANTASIES if self.context.gains.shape[1] == 1 else _NUM_FRONT_FANTASIES
        uniform = sobol(key, jnp.arange(count), num_anchors * outputs)
        return ndtri(uniform).reshape(count, num_anchors, outputs).T

    def _belief(
        self, key: Array, slot: Array, known: Known, anchors: Array, mask: Array, normals: Array
    ) -> Belief:
        context, fitted, m = self.context, self.fitted, known.gains.shape[1]
        outputs = each(lambda p, z: Fantasies.at(p, anchors, mask, z), fitted.posterior, normals)
        objectives = take(fitted, slice(m))

        def warp(stack: Fitted, gains: Array) -> Array:
            return each(lambda one, gain: one.bijection.forward(gain)[0], stack, gains)

        thresholds = warp(fitted, jnp.zeros_like(fitted.worst))[m:]
        gains = jnp.where(known.feasible[:, None], known.gains, -jnp.inf)[None]
        if len(mask):
            drawn = jnp.moveaxis(each(Fantasies.values, outputs), 0, -1)
            feasible = mask & (drawn[..., m:] >= thresholds).all(axis=-1)
            drawn = jnp.where(feasible[..., None], drawn[..., :m], -jnp.inf)
            gains = jnp.concatenate([jnp.repeat(gains, len(drawn), axis=0), drawn], axis=1)
        has_row = context._design_index < context.num_trials  # as an overtaken Optuna trial does
        return Belief(
            key=key,
            num_trials=context.num_trials - has_row + slot,
            num_pending=jnp.sum(context.pending) + slot,
            gains=gains,
            incumbent=context._embed(known.incumbent),
            spread=objectives.spread,
            draw_points=lambda key, count: context._embed(context.random_points(key, count)),
            _as_gains=lambda values: warp(objectives, context._signs * values),
            _worst=warp(objectives, objectives.worst),
            _objectives=take(outputs, slice(m)),
            _constraints=take(outputs, slice(m, None)) if len(thresholds) else None,
            _thresholds=thresholds,
            _told_noise=known.noise_variance,
        )

    def _best(
        self,
        score: Callable[[Array], Array],
        in_flight: tuple[Array, Array],
        domain: Domain,
        key: Array,
    ) -> tuple[Array, Array]:
        def score_unit(unit: Array) -> Array:
            return score(domain.space.embed(unit))

        def score_apart(unit: Array) -> Array:
            """A model that is sure of the optimum would send every worker to it."""
            others, mask = in_flight
            gaps = jnp.sum((domain.space.embed(unit)[:, None] - others) ** 2, axis=-1)
            return jnp.where(
                (mask & (gaps < _SEPARATION**2)).any(axis=1), -jnp.inf, score_unit(unit)
            )

        lower, upper = self.region or (jnp.zeros(domain.space.dim), jnp.ones(domain.space.dim))
        points = domain.space.listing()
        if points is None:
            search = Search(
                key=key,
                score=score_apart if len(in_flight[1]) else score_unit,
                lower=lower,
                upper=upper,
                incumbent=self.known.incumbent,
                _domain=domain,
            )
            point = jnp.clip((self.maximizer or MultiStart())(search), lower, upper)
            return point, score_unit(point[None])[0]

        if len(points) <= _LISTING_CHUNK:
            scores = score_unit(points)
        else:
            chunks = jnp.resize(
                points, (-(-len(points) // _LISTING_CHUNK), _LISTING_CHUNK, points.shape[1])
            )
            scores = lax.map(score_unit, chunks).ravel()[: len(points)]
        new = domain.available(len(points))
        inside = new & ((points >= lower) & (points <= upper)).all(axis=1)
        eligible = jnp.where(inside.any(), inside, new | ~new.any())
        index = jnp.argmax(jnp.where(eligible, jnp.nan_to_num(scores, nan=-1e30), -jnp.inf))
        return points[index], scores[index]
