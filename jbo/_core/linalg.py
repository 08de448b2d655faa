"""Dense linear algebra, at full precision and without a host round trip."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jbo._core import control
from jbo._core.lapack import cholesky_of, inverse_of, qr_of, solve, solve_tangent
from jbo._core.modes import unchecked
from jbo._core.special import positive

_FEW_ROWS = 100  # below which d differences for each pair take little room, and save time
_KRYLOV_TURNS = 100

# GPUs and TPUs round the inputs of float32 products unless told otherwise.
dot = partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def diagonal(matrix: Array) -> Array:
    """As `jnp.diag`, which compiles a branch for each platform."""
    return lax.slice(matrix.ravel(), (0,), (matrix.size,), (len(matrix) + 1,))


def solve_lower(root: Array, b: Array) -> Array:
    """`root⁻¹ b`, for a lower-triangular `root`."""
    if b.ndim == 2 and b.shape[1] > 2 * len(root):  # a product can be four times as fast
        return dot(inverse_of(root), b)
    return solve(root, b, "N")


def solve_upper(root: Array, b: Array) -> Array:
    """`root⁻¹ b`, for an upper-triangular `root`."""
    return solve(root.T, b, "T")


@jax.custom_jvp
def cholesky(matrix: Array, scale: Array) -> tuple[Array, Array]:
    """The lower root of `matrix + jitter * diag(scale)`, and the least jitter that gave one.

    `scale` (n,) is the size of the numbers behind each row, which sets its rounding error.
    The root is NaN if a jitter of a hundredth is not enough.
    """
    eps = jnp.finfo(matrix.dtype).eps

    def attempt(carry: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        jitter = carry[2]
        root = cholesky_of(matrix + jnp.diag(jitter * scale))
        return root, jitter, jnp.maximum(10 * jitter, 10 * eps)

    def failed(carry: tuple[Array, ...]) -> Array:
        root, _, next_jitter = carry
        # A pivot within rounding error of zero is as wrong as a negative one.
        return ~jnp.all(diagonal(root) ** 2 > 2 * eps * scale) & (next_jitter < 0.03)

    zero = jnp.zeros((), matrix.dtype)
    root, jitter, _ = control.while_loop(failed, attempt, (jnp.zeros_like(matrix), zero, zero))
    return root, jitter


@cholesky.defjvp
@unchecked
def _cholesky_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    root, jitter = cholesky(*primals)
    change = tangents[0] + jnp.diag(jitter * tangents[1])
    whitened = solve_tangent(root, solve_tangent(root, change, "N").T, "N")
    lower_half = jnp.tril(whitened) - jnp.diag(jnp.diag(whitened)) / 2
    return (root, jitter), (dot(root, lower_half), jnp.zeros_like(jitter))


@jax.custom_jvp
def qr(matrix: Array) -> tuple[Array, Array]:
    """Q (n, p) and R (p, p) of a tall matrix. JAX's derivative rounds its products on a GPU."""
    return qr_of(matrix)


@qr.defjvp
@unchecked
def _qr_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple:
    """`Qᵀ dA R⁻¹` is the sum of `Qᵀ dQ`, which is skew, and `dR R⁻¹`, which is upper triangular."""
    q, r = qr(*primals)
    change = solve_tangent(r.T, tangents[0].T, "N").T
    within = dot(q.T, change)
    upper = jnp.triu(within) + jnp.tril(within, -1).T
    return (q, r), (change - dot(q, upper), dot(upper, r))


@jax.custom_jvp
def gram(rows: Array) -> Array:
    """`rows rowsᵀ`, whose derivative takes one product, where the chain rule would take two."""
    return dot(rows, rows.T)


@gram.defjvp
@unchecked
def _gram_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    half = dot(tangents[0], primals[0].T)
    return gram(*primals), half + half.T


def row_scale(diagonal: Array) -> Array:
    """A covariance's diagonal as `cholesky`'s scale, which must be positive."""
    return jnp.where(diagonal == 0, math.sqrt(jnp.finfo(diagonal.dtype).tiny), diagonal)


def root_of(matrix: Array) -> Array:
    """`cholesky`'s root, of a matrix whose own diagonal sets its rounding error."""
    return cholesky(matrix, row_scale(diagonal(matrix)))[0]


@jax.custom_jvp
def gaussian_energy(covariance: Array, residual: Array) -> Array:
    """`(rᵀK⁻¹r + log|K|) / 2`: minus a Gaussian's log density, less its constant."""
    return _energy_terms(covariance, residual)[0]


def _energy_terms(covariance: Array, residual: Array) -> tuple[Array, Array, Array]:
    root = root_of(covariance)
    whitened = solve_lower(root, residual)
    return jnp.sum(whitened**2 / 2 + jnp.log(diagonal(root))), root, whitened


@gaussian_energy.defjvp
@unchecked
def _energy_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    """`tr((K⁻¹ - ααᵀ) dK) / 2 + αᵀdr`, which is cheaper than differentiating the factorisation."""
    energy, root, whitened = _energy_terms(*primals)
    inverse_root = inverse_of(root)
    alpha = dot(whitened, inverse_root)
    inverse = solve(root, inverse_root, "T").T
    slope = (inverse - jnp.outer(alpha, alpha)) / 2
    return energy, jnp.sum(slope * tangents[0]) + dot(alpha, tangents[1])


def solve_linear(operator: Callable[[Array], Array], b: Array) -> Array:
    """The x with `operator(x) = b`, for a linear operator whose eigenvalues are clustered."""
    return lax.custom_linear_solve(operator, b, _least_residual, _least_residual)


def _least_residual(operator: Callable[[Array], Array], b: Array) -> Array:
    """Generalised conjugate residuals, in a loop that also runs on a mesh."""
    eps, turns = jnp.finfo(b.dtype).eps, min(b.size, _KRYLOV_TURNS)

    def turn(carry: tuple) -> tuple:
        x, residual, found, count = carry
        pair = jnp.stack([residual, operator(residual.reshape(b.shape)).ravel()])
        pair -= dot(dot(found[1], pair[1]), found)  # so that the images are orthogonal
        pair /= positive(jnp.linalg.norm(pair[1]))
        move = dot(pair[1], residual) * pair
        return x + move[0], residual - move[1], found.at[:, count].set(pair), count + 1

    def goes_on(carry: tuple) -> Array:
        return (jnp.linalg.norm(carry[1]) > eps**0.8) & (carry[3] < turns)

    size = positive(jnp.linalg.norm(b))
    start = jnp.zeros(b.size), b.ravel() / size, jnp.zeros((2, max(turns, 1), b.size)), 0
    return size * control.while_loop(goes_on, turn, start)[0].reshape(b.shape)


def squared_distances(a: Array, b: Array, scale: Array) -> Array:
    """`Σₖ ((aᵢₖ - bⱼₖ) / scaleₖ)²` for `a` (n, d) and `b` (m, d), in the form fastest for them.

    Differences keep close points apart in float32, so they are used wherever they are affordable.
    """
    dim = a.shape[1]
    scale = jnp.broadcast_to(scale, dim)
    if dim > 32:
        centre = lax.stop_gradient(jnp.sum(b[:1], axis=0))
        a, b = (a - centre) / scale, (b - centre) / scale
        lengths = jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1)
        squared = lengths - 2 * dot(a, b.T)
        zero = squared - lax.stop_gradient(squared)  # which keeps its curvature
        return jnp.where(squared > 4 * jnp.finfo(a.dtype).eps * lengths, squared, zero)
    # The next two are the shapes that get differentiated. Rows go last, where they vectorise.
    if a is b and len(a) < _FEW_ROWS:
        # Any unit near the data's own keeps the squares in range; a fit's steps all share it.
        unit = lax.stop_gradient(jnp.max(jnp.abs(b), axis=0, initial=0))
        unit = jnp.where(unit > 0, unit, 1)
        squares = ((a.T[:, :, None] - b.T[:, None]) / unit[:, None, None]) ** 2
        return dot((unit / scale) ** 2, squares.reshape(dim, len(a) ** 2)).reshape(len(a), len(a))
    if len(a) < 32 and len(a) * b.size <= 2**25:
        return jnp.sum(((a[:, :, None] - b.T) * (1 / scale[:, None])) ** 2, axis=1)
    columns = dot(jnp.eye(dim, dtype=b.dtype), b.T)  # stored, where `b.T` is read with strides
    return _sum_of_squares(a.T, columns, 1 / scale)


@jax.custom_jvp
def _sum_of_squares(a: Array, b: Array, weight: Array) -> Array:
    # Tied to the weights, or the compiler keeps all d differences between the steps of a fit.
    a, b, weight = lax.optimization_barrier((a, b, weight))
    # Unrolled, this fuses with the kernel. On a CPU, a sum over an axis takes ten times as long.
    return _over_coordinates(_square, a, b, weight, unroll=True)


@partial(_sum_of_squares.defjvp, symbolic_zeros=True)
@unchecked
def _sum_of_squares_jvp(primals: tuple[Array, ...], tangents: tuple[Any, ...]) -> tuple:
    """One coordinate at a time, each worked out again, so that no (d, n, m) array is kept."""

    @partial(jax.checkpoint, prevent_cse=False)
    def change(a: Array, b: Array, weight: Array, da: Any, db: Any, d_weight: Any) -> Array:
        gap = a[:, None] - b
        terms = [] if d_weight is None else [gap * d_weight]
        terms += [] if da is None else [weight * da[:, None]]
        terms += [] if db is None else [-weight * db]
        return 2 * weight * gap * sum(terms[1:], terms[0])

    given = (None if isinstance(tangent, SymbolicZero) else tangent for tangent in tangents)
    return _sum_of_squares(*primals), _over_coordinates(change, *primals, *given)


def _square(a: Array, b: Array, weight: Array) -> Array:
    return ((a[:, None] - b) * weight) ** 2


def _over_coordinates(term: Callable[..., Array], *rows: Any, unroll: bool = False) -> Array:
    zeros = jnp.zeros((rows[0].shape[1], rows[1].shape[1]), jnp.result_type(*rows[:3]))
    return control.scan(lambda total, k: (total + term(*k), None), zeros, rows, unroll=unroll)[0]
