"""Learn hyperparameters by maximising the evidence."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbo._core import control, statistics
from jbo._core.checks import as_count, as_key, check_type, float_dtype, is_concrete
from jbo._core.compilation import jit
from jbo._core.dataset import Dataset
from jbo._core.learned import Defaults, Learned, check_starts
from jbo._core.modes import is_debugging_nans, raise_at_first_nan, unchecked
from jbo._core.optimum import with_implicit_derivative
from jbo._core.pytree import Pytree, select, take, unshared
from jbo._core.solver import bfgs
from jbo.models._base import Model, check_gradients
from jbo.models._bayesian import FullyBayesian
from jbo.models._chain import advance, blank_chain
from jbo.models._evidence import Loss
from jbo.models._regression import condition
from jbo.priors import near

M = TypeVar("M", bound=Model)

_SCREENED = [(1.0, 1.0), (1.0, 1e-2), (0.2, 1.0), (0.2, 1e-2), (0.03, 1e-2), (0.03, 1.0)]
_STEEPER = [1.0, 1e2, 1e4, 1e6]  # factors on the variances, beside a linear kernel
_MOST_DENSE, _PAIRS = 256, 16  # past that many coordinates, the solver keeps only its last steps


class Fit(Pytree, Generic[M]):
    """The `prior`, with a number for every hyperparameter, and whether the search `converged`.

    For samples, that only says that the chain moved.
    """

    prior: M
    converged: Array


@unchecked
def fit(
    prior: M,
    data: Dataset,
    *,
    optimizer: Any = None,
    steps: int | None = None,
    key: Array | None = None,
) -> Fit[M]:
    """Maximise `log_evidence` plus the hyperpriors, over every `None` and `Learned` in `prior`.

    A `None` is learned on the data's own scale, within bounds and under a wide log-normal
    hyperprior. The default is a quasi-Newton search of up to `steps` evaluations (200, or as few
    as 20 for a large `SparseGP`), from the best of a few starts; or pass an optax `optimizer`,
    which takes `steps` (500) steps in the logarithms. The best point seen is returned.
    `fit` works under `jit` and `vmap`. Its derivative is the optimum's, `dθ = -H⁻¹ d∇loss`, and so
    is right once the search has converged.
    A `FullyBayesian` prior is then sampled from there, with `key`, by default `key(0)`.

    >>> x = jnp.linspace(0, 10, 30)
    >>> data = jbo.Dataset(x, jnp.sin(x))
    >>> fitted = jbo.fit(jbo.models.GaussianProcess(), data)
    >>> round(float(jbo.predict(jbo.condition(fitted.prior, data), [1.0]).mean), 2)
    0.84
    """
    check_type(prior, Model, "prior")
    check_type(data, Dataset, "data")
    check_starts(prior)
    check_gradients(data, prior.uses_gradients, prior)
    if optimizer is not None and not hasattr(optimizer, "update"):
        raise TypeError(f"optimizer must be like optax.adam(0.05), not {optimizer!r}")
    if steps is None:
        steps = prior.usual_steps(len(data.x)) if optimizer is None else 500
    steps = as_count(steps, "steps")
    if not prior.has_to_learn(len(data.x)):
        return Fit(prior, jnp.asarray(True))
    key = None if key is None else as_key(key)
    fitted, loss = _fit(unshared(prior), data, optimizer, steps, key)
    if is_concrete(loss) and not jnp.isfinite(loss):
        condition(fitted.prior, data)  # which names the cause, if it lies in the model
        cause = "the evidence, a hyperprior or their gradient is not finite at the start"
        if is_debugging_nans():
            at = _loss(prior, data)
            raise_at_first_nan(lambda: jax.grad(at)(jnp.zeros(at.size)), cause)
        raise ValueError(f"{cause}, in {float_dtype()} precision")
    return fitted


def defaults_for(data: Dataset) -> Defaults:
    """Starts, bounds and weak hyperpriors that follow the data's offset and scale."""
    least, greatest = statistics.extremes(data.x, data.mask)
    span = statistics.nonzero(greatest - least)
    mean, deviation = statistics.centre_and_scale(data.y, data.mask)
    variance, eps = deviation**2, jnp.finfo(deviation.dtype).eps
    lengthscale = 0.3 * len(span) ** 0.5 * span
    noise = near(0.05 * variance, 10.0, eps**0.8 * variance, 1e6 * variance)
    return Defaults(
        read_data=lambda: data,
        width=data.width,
        lengthscale=near(lengthscale, 3.0, 1e-4 * span, 1e3 * span).replace(_role="lengthscale"),
        variance=near(variance, 4.0, 1e-6 * variance, 1e8 * variance).replace(_role="variance"),
        noise_variance=noise.replace(_role="noise"),
        mean=Learned(mean, positive=False).replace(_unit=deviation),
        deviation=deviation,
        dimensionless=near(1.0, 3.0, 1e-4, 1e4),
    )


def _loss(prior: Model, data: Dataset) -> Loss[Model]:
    data, prior = data.cleaned(), prior.model if isinstance(prior, FullyBayesian) else prior
    return Loss(prior.with_defaults(defaults_for(data)), lambda model: model.log_evidence(data))


@jit(2)
def _fit(prior: Model, data: Dataset, optimizer: Any, steps: Array, key: Any) -> tuple[Fit, Array]:
    loss = _loss(prior, data)
    start, bounds = _best_start(loss), loss.bounds()
    if optimizer is not None:
        vector, value, converged = _descend(loss, start, bounds, optimizer, steps)
    else:
        # A gain within the loss's own rounding error cannot be told from none.
        tolerance = len(data.y) * float(jnp.finfo(start.dtype).eps) ** 0.7
        pairs = jnp.zeros((_PAIRS, 2, loss.size)) if loss.size > _MOST_DENSE else None
        found = bfgs(loss, start, bounds, steps=steps, tolerance=tolerance, inverse_hessian=pairs)
        vector, value, converged = found.x, found.value, found.converged
    if isinstance(prior, FullyBayesian):
        key = jax.random.key(0) if key is None else key
        chain = advance(loss, blank_chain(prior.num_samples, loss.size), vector, key)
        moved = (chain.draws != vector).any()
        return Fit(prior.at_draws(loss, chain.draws), moved), value
    vector = with_implicit_derivative(_loss, vector, bounds, (prior, data))
    return Fit(loss.at(vector)[0], converged), lax.stop_gradient(value)


def _best_start(loss: Loss) -> Array:
    """Smooth and noisy, or wiggly and clean: the evidence often has a peak for each.

    A plane far from the origin has one where it is flat, and another where it is steep.
    """
    starts = []

    def members(*roles: str) -> Array:
        return loss.spread(lambda learned: learned.has_role(*roles))

    if any(learned.has_role("lengthscale") for learned in loss.learned):
        factors = jnp.log(jnp.array(_SCREENED))
        starts += [factors[:, :1] * members("lengthscale") + factors[:, 1:] * members("noise")]
    if any(learned.has_role("slope") for learned in loss.learned):
        starts += [jnp.outer(jnp.log(jnp.array(_STEEPER)), members("slope", "variance"))]
    if not starts:
        return jnp.zeros(loss.size)
    stacked = jnp.vstack(starts)
    return take(stacked, jnp.argmin(jnp.nan_to_num(lax.map(loss, stacked), nan=jnp.inf)))


def _descend(
    loss: Callable[[Array], Array],
    start: Array,
    bounds: tuple[Array, Array],
    optimizer: Any,
    steps: Array,
) -> tuple[Array, Array, Array]:
    """The best point that an optax optimiser visits, its loss, and whether it is stationary."""
    memory = optimizer.init(start)
    update = _update_rule(optimizer, memory, loss, start)

    def step(carry: tuple) -> tuple:
        vector, memory, best, count = carry
        value, gradient = jax.value_and_grad(loss)(vector)
        slope = jnp.max(jnp.abs(jnp.clip(vector - gradient, *bounds) - vector))
        best = select(value < best[1], (vector, value, slope < 0.05), best)
        move, memory = update(gradient, memory, vector, value=value, grad=gradient)
        return jnp.clip(vector + move, *bounds), memory, best, count + 1

    best = (start, jnp.asarray(jnp.inf, start.dtype), jnp.asarray(False))
    return control.while_loop(lambda c: c[3] <= steps, step, (start, memory, best, 0))[2]


def _update_rule(
    optimizer: Any, memory: Any, loss: Callable[[Array], Array], start: Array
) -> Callable[..., tuple[Array, Any]]:
    """`optimizer.update`, given the loss. optax has two names for it, and refuses a spare one."""
    import optax  # half a second that most programs need not spend

    for name in ("value_fn", "obj_fn"):
        update = partial(optax.with_extra_args_support(optimizer).update, **{name: loss})
        try:
            jax.eval_shape(update, start, memory, start, value=jnp.sum(start), grad=start)
            return update
        except (AttributeError, TypeError, ValueError) as error:
            cause = error
    name = getattr(optimizer.update, "__qualname__", "given").split(".")[0]
    raise TypeError(
        f"fit cannot use the optimizer {name}: it must step one plain vector, and need no more "
        f"than the loss, its value and its gradient ({cause})"
    ) from cause
