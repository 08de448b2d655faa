import io

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jbo
from jbo.spaces import Categorical, Discrete, Integer, Real

KEY, RANDOM = jax.random.key(0), jbo.RandomSearch()
SPACE = {
    "rate": Real(0, 1),
    "optimizer": Categorical(["sgd", "adam", "lion"]),
    "momentum": Real(0, 1, when={"optimizer": "sgd"}),
    "schedule": Categorical(["flat", "steps"], when={"optimizer": ["sgd", "adam"]}),
    "drops": Integer(1, 4, when={"schedule": "steps"}),
}


def expected_names(x):
    names = {"rate", "optimizer"} | ({"momentum"} if x["optimizer"] == "sgd" else set())
    if x["optimizer"] != "lion":
        names |= {"schedule", "drops"} if x["schedule"] == "steps" else {"schedule"}
    return names


def test_a_trace_holds_a_constant_in_what_is_inactive(precision):
    state = jbo.init(SPACE, key=KEY, capacity=60, strategy=RANDOM)
    x = jbo.ask(state, 60)[1].x
    active, table = jax.jit(jbo.active)(SPACE, x), pd.DataFrame(jbo.labels(SPACE, x))
    for row, point in table.iterrows():
        assert {name for name in SPACE if active[name][row]} == expected_names(point)
    for name in ("momentum", "schedule", "drops"):
        assert table[name][~np.asarray(active[name])].nunique() == 1
        assert table[name][np.asarray(active[name])].nunique() > 1


def test_the_model_sees_only_what_is_active():
    lion = {"rate": 0.25, "optimizer": "lion"}
    cluttered = lion | {"momentum": 7.0, "schedule": "steps", "drops": 4}
    np.testing.assert_array_equal(*(jbo.spaces.encode(SPACE, x) for x in (lion, cluttered)))
    assert jbo.active(SPACE, cluttered) == {name: name in lion for name in SPACE}


def test_points_that_differ_in_what_is_inactive_are_one():
    space = {
        "layers": Integer(1, 3),
        "second": Discrete([8, 16], when={"layers": [2, 3]}),
        "third": Categorical(["a", "b", "c"], when={"layers": 3, "second": 16}),
    }
    points = [trial.x for trial in jbo.Study(space, strategy=RANDOM).ask_batch(18)]
    expected = [(1,), (2, 8), (2, 16), (3, 8), (3, 16, "a"), (3, 16, "b"), (3, 16, "c")]
    assert sorted(tuple(x.values()) for x in points) == expected


@pytest.mark.slow
def test_a_study_finds_the_branch_and_reads_its_own_history_back():
    def loss(x):
        assert set(x) == expected_names(x)
        return (x["rate"] - 0.3) ** 2 + (x.get("momentum", 0) - 0.8) ** 2 + 0.1 * ("drops" not in x)

    found = jbo.Study(SPACE).optimize(loss, budget=40)
    assert found.value < 2e-3
    assert set(found.x) == set(SPACE)

    table = pd.read_csv(io.StringIO(found.history.to_pandas().to_csv(index=False)))
    assert table.momentum.isna().equals(table.optimizer != "sgd")
    rows = [row.dropna()[list(expected_names(row))].to_dict() for _, row in table.iterrows()]
    for given in (table, rows):
        again = jbo.Study(SPACE)
        again.observe(given, table["value"])
        pd.testing.assert_frame_equal(again.result().history.to_pandas(), found.history.to_pandas())


def test_a_branch_without_reals_is_not_repeated():
    space = {"kind": Categorical(["plain", "tuned"]), "c": Real(0, 1, when={"kind": "tuned"})}
    found = jbo.minimize(lambda x: x["c"], space, key=KEY, budget=20, strategy=RANDOM, batch_size=5)
    assert jnp.sum(found.history.x["kind"] == 0) == 1


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ({"optimizer": "sgd", "schedule": "flat"}, r"x\['momentum'\] is blank"),
        ({"optimizer": "adam"}, r"x\['schedule'\] is blank"),
        ({"optimizer": "adam", "schedule": "steps", "drops": 9}, r"x\['drops'\] is 9"),
    ],
)
def test_what_is_active_must_be_given(x, cause):
    with pytest.raises(ValueError, match=cause):
        jbo.Study(SPACE).observe(x | {"rate": 0.5}, 1.0)


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ({"optimiser": "sgd"}, "'extra' depends on 'optimiser', which is not in the space"),
        ({"rate": 0.5}, "'extra' depends on 'rate', which is real"),
        ({"optimizer": "sdg"}, "'extra' depends on is 'sdg', which is not one of"),
        ({"drops": [4, 5]}, "'extra' depends on is 5"),
        ({"optimizer": []}, "empty"),
        ({"extra": 1}, "circle"),
    ],
)
def test_a_wrong_condition_is_named(when, cause):
    with pytest.raises(ValueError, match=cause):
        jbo.Study(SPACE | {"extra": Integer(0, 1, when=when)})


@pytest.mark.slow
def test_the_branch_that_varies_more_is_the_less_certain():
    space = {"kind": Categorical(["calm", "wild"]), "c": Real(0, 1, when={"kind": "wild"})}
    space["t"], t = Real(0, 1), np.linspace(0, 0.5, 12)
    x = {"kind": ["calm"] * 12 + ["wild"] * 12, "c": np.full(24, 0.5), "t": np.r_[t, t]}
    values = np.r_[0.05 * np.sin(20 * t), np.sin(20 * t)]
    model = jbo.surrogate(jbo.observe(jbo.init(space, key=KEY, capacity=24), x, values))
    far = {"kind": ["calm", "wild"], "c": [0.5, 0.5], "t": [1.0, 1.0]}
    calm, wild = jbo.predict(model, far).std
    assert wild > 3 * calm
    drawn = jax.vmap(lambda key: jbo.sample_function(model, key=key)(far))(
        jax.random.split(KEY, 256)
    )
    np.testing.assert_allclose(drawn.std(axis=0), [calm, wild], rtol=0.3)
