"""BBOB's functions, against the values that IOHexperimenter has for COCO's instances."""

import jax
import numpy as np
import pytest

import jbo

pytestmark = pytest.mark.slow
KEY = jax.random.key(0)
SAME_SEED_AS = {4: 3, 18: 17}
R_IS_THE_SECOND = {6, 7, 13, 23, 24}  # bbobax names the two rotations by the order they act in


def uniforms(count, seed):
    """COCO's generator: Park and Miller's, shuffled through 32 slots."""
    stream = [seed]
    for _ in range(40 + count):
        stream.append(stream[-1] * 16807 % 2147483647)
    slots, drawn = stream[40:8:-1], [stream[40]]
    for new in stream[41:]:
        slot = drawn[-1] // 67108865
        drawn.append(slots[slot])
        slots[slot] = new
    return np.array(drawn[1:]) / 2147483647


def rotation(dim, seed):
    u, v = uniforms(2 * dim**2, seed).reshape(2, dim, dim)
    q, r = np.linalg.qr((np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v)).T)
    return q * np.sign(np.diag(r))


@pytest.mark.parametrize("function", sorted(set(range(1, 25)) - {21, 22}))  # whose peaks are drawn
@pytest.mark.parametrize("dim", [5, 20])
def test_values_on_cocos_instances(reference_data, float64, function, dim):
    data = np.load(reference_data / "bbob" / "bbob.npz")
    problem = jbo.problems.bbob(function, dim, key=KEY)
    for instance in range(1, 6):
        rows = (data[f"function_{dim}"] == function) & (data[f"instance_{dim}"] == instance)
        seed, at = (
            SAME_SEED_AS.get(function, function) + 10000 * instance,
            (function - 1, instance - 1),
        )
        r, q = rotation(dim, seed + 1000000), rotation(dim, seed)
        r, q = (q, r) if function in R_IS_THE_SECOND | {9, 19} else (r, q)
        own = problem.function.function
        own = own.replace(params=own.params.replace(x_opt=data[f"x_opt_{dim}"][at], r=r, q=q))
        values = jax.vmap(own)(data[f"x_{dim}"][rows])
        assert rows.any()
        np.testing.assert_allclose(
            values + data[f"y_opt_{dim}"][at], data[f"y_{dim}"][rows], rtol=1e-4, atol=1e-4
        )


def test_each_is_least_at_its_own_minimizer():
    x, places = np.random.default_rng(0).uniform(-5, 5, (500, 3)), set()
    for function in range(1, 25):
        problem = jbo.problems.bbob(function, dim=3, key=KEY)
        assert 0 <= problem(problem.minimizer) < 1e-4 < problem(x).min()
        places.add(tuple(problem.minimizer.tolist()))
    assert len(places) == 24


@pytest.mark.parametrize(("function", "dim"), [(0, 5), (25, 5), (1, 1)])
def test_what_is_not_defined_is_refused(function, dim):
    with pytest.raises(ValueError, match=r"function|dim"):
        jbo.problems.bbob(function, dim, key=KEY)
