"""Labelled data is read by its labels, and numbers keep their meaning."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jbo
from jbo.spaces import Box, Categorical, Pool, Real, Table, encode

KEY, RANDOM = jax.random.key(0), jbo.RandomSearch()


def plain(space, **settings):
    return jbo.Study(space, strategy=RANDOM, **settings)


def test_a_label_outside_the_space_is_pointed_out_and_a_padded_one_is_not_outside():
    study = plain({"method": Categorical(["adam", "sgd"])})
    with pytest.warns(UserWarning, match="'method' has 'lion', which"):
        study.observe({"method": ["Adam ", "lion"]}, [1, 2], allow_outside=True)
    assert study.result().history.outside.tolist() == [False, True]
    assert study.result().x == {"method": "adam"}


def test_a_compiled_runs_point_keeps_its_label():
    space = {"depth": Categorical(["auto", 2, 1])}
    found = jbo.minimize(lambda x: abs(x["depth"] - 1.0), space, key=KEY, budget=3, strategy=RANDOM)
    study = plain(space)
    study.tell(study.ask(fixed=found.x), 0.0, x=found.x)
    study.enqueue(found.x)
    study.ask()
    study.observe(found.x, 1.0)
    study.observe(found.history.x, found.history.value + 5)
    labels = [trial.x["depth"] for trial in study.trials]
    assert labels == [2] * 3 + jbo.labels(space, found.history.x)["depth"]


def test_an_export_is_read_back_whole():
    old, new = (plain({"a": Real(0, 1), "cost": Real(0, 1)}, num_constraints=1) for _ in range(2))
    told = {"cost": 7, "noise_variance": 0.5, "constraints": [-1], "gradient": {"a": 3.0}}
    table = old.optimize(lambda x: jbo.Outcome(x["a"], **told), budget=3).history.to_pandas()
    new.observe(table, table["value"])
    pd.testing.assert_frame_equal(new.result().history.to_pandas(), table)


def test_choices_in_a_dict_are_refused():
    with pytest.raises(TypeError, match="descriptors"):
        Categorical({"methanol": [32.7, 0.76], "water": [80.1, 1.0]})


def test_a_small_dose_is_not_taken_for_another():
    doses = np.logspace(-12, 0, 25)
    study = plain(Table({"dose": doses}))
    assert study.ask(fixed={"dose": 1e-9}).index == 6
    study.exclude({"dose": 1e-12})
    with pytest.raises(ValueError, match="no row of the Table"):
        study.observe({"dose": 5e-8}, 1.0)
    study.observe({"dose": 3.16228e-8}, 1.0)
    assert {trial.index for trial in study.ask_batch(25)} == set(range(1, 25)) - {6, 9}


@pytest.mark.parametrize(
    ("column", "scale"),
    [
        ([1, 2, 3, 100], np.log),
        ([-5, 20, 25, 30, 60], np.array),
        (np.logspace(-12, 0, 25), np.log),
        (2 ** np.arange(20), np.log),
        (np.arange(20.0), np.array),
    ],
)
def test_a_tables_numbers_keep_their_spacing(column, scale):
    inputs = encode(Table({"hours": column}), {"hours": np.array(column)})[:, 0]
    assert np.corrcoef(inputs, scale(column))[0, 1] > 0.99999


def test_constant_bits_stay_bits():
    rows = [[0, 1, 0, 1], [0, 1, 1, 0]]
    assert encode(Pool(rows), rows).tolist() == rows


def test_what_float32_would_blur_is_refused():
    times, x = 1.7e9 + 5 * np.arange(40), 1e5 + np.arange(21)
    for blurred in [
        lambda: jbo.Dataset(times, np.arange(40)),
        lambda: jbo.Dataset(np.arange(40), times.astype(int)),
        lambda: jbo.Dataset(np.c_[x**0, x, x**2], x),
        lambda: jbo.init(Box([times[0]], [times[-1]]), key=KEY, capacity=2),
    ]:
        with pytest.raises(ValueError, match="float32 precision"):
            blurred()
    assert np.ptp(jbo.Dataset(np.c_[x, 2 * x, x + 0.1], x).x[:, 2]) == 20


class Tanimoto(jbo.kernels.Kernel):
    scale: float

    def __call__(self, a, b):
        return self.scale * (a @ b) / (a @ a + b @ b - a @ b)


def test_masked_rows_stay_within_a_kernels_domain():
    x, y = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), np.arange(4)

    @jax.grad
    def slope(scale, data):
        model = jbo.models.GaussianProcess(kernel=Tanimoto(scale), noise_variance=0.1)
        return jbo.log_evidence(model, data)

    masked = slope(2.0, jbo.Dataset(x, y, mask=y > 0))
    assert masked == pytest.approx(slope(2.0, jbo.Dataset(x[1:], y[1:])).item(), rel=1e-4)


def test_a_large_integer_in_aux_comes_back(tmp_path):
    study, ns = plain(Box(0, 1), checkpoint=tmp_path / "study"), 1700000000123456789
    study.tell(study.ask(), jbo.Outcome(1.0, aux={"ns": ns}))
    study.observe([0.1, 0.2], jbo.Outcome([1, 2], aux={"ns": np.array([ns + 1, 5])}))
    table = jbo.Study.open(tmp_path / "study").result().history.to_pandas()
    assert table["aux.ns"].tolist() == [ns, ns + 1, 5]
    state = jbo.init(Box(0, 1), key=KEY, capacity=2, strategy=RANDOM, aux_like=0)
    with pytest.raises(ValueError, match="beyond int32"):
        jbo.observe(state, [0.5], jbo.Outcome(1.0, aux=np.int64(ns)))


def test_regret_is_never_negative():
    branin = jbo.problems.branin()
    near = branin.minimizer + 1e-4 * np.random.default_rng(0).normal(size=(2000, 2))
    assert np.asarray(branin(near), float).min() >= branin.minimum


@pytest.mark.slow
def test_a_draws_minimum_is_not_beaten():
    problem = jbo.problems.gp_draw(10, key=jax.random.key(2))
    uncut = problem.replace(minimum=-1e9)

    def step(x, _):
        return jnp.clip(x - 0.01 * jax.vmap(jax.grad(uncut))(x), 0, 1), None

    ends = jax.lax.scan(step, jax.random.uniform(KEY, (1000, 10)), length=300)[0]
    assert uncut(ends).min() > problem.minimum - 1e-3


def test_a_curve_on_a_large_offset_is_kept_in_float64():
    t, noise = np.linspace(0, 20, 41), 0.1 * np.random.default_rng(0).normal(size=41)
    x, y = np.vander(1e7 + t, 3), 0.1 * (t - 10) ** 2
    with jax.enable_x64():
        data = jbo.Dataset(x, y + noise)
        posterior = jbo.condition(jbo.fit(jbo.models.BayesianLinear(), data).prior, data)
        assert np.abs(jbo.predict(posterior, x).mean - y).max() < 0.1
