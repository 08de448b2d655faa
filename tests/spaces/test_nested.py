"""Any pytree of parameters is a space, and a `Real` may be an array."""

import collections
import io

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jbo
from jbo.spaces import Box, Categorical, Constrained, Fidelity, Integer, Real, mixture
from tests.components import Guided

KEY, RANDOM = jax.random.key(0), jbo.RandomSearch()
SPACE = {
    "rate": Real(1e-4, 1, log=True),
    "layer": {
        "w": Real(-1, [1, 2], shape=(3, 2)),
        "kind": Categorical(["plain", "gated"]),
        "gate": Real(0, 1, shape=2, when={"kind": "gated"}),
    },
    "sizes": [Integer(1, 4), Integer(5, 9)],
}
POINT = {"rate": 0.1, "layer": {"w": np.full((3, 2), 0.5), "kind": "plain"}, "sizes": [2, 6]}
Pair = collections.namedtuple("Pair", "slope offset")


class Line(jbo.Pytree):
    slope: object
    offset: object


def plain(space=SPACE, **settings):
    return jbo.Study(space, strategy=RANDOM, **settings)


def test_a_studys_points_have_the_spaces_shape_order_and_bounds():
    points = [trial.x for trial in plain().ask_batch(16)]
    assert {tuple(x) for x in points} == {("rate", "layer", "sizes")}
    assert {(x["layer"]["kind"], *x["layer"]) for x in points} == {
        ("plain", "w", "kind"),
        ("gated", "w", "kind", "gate"),
    }
    w = np.array([x["layer"]["w"] for x in points])
    assert w.shape == (16, 3, 2)
    assert w.min() > -1 and w[..., 0].max() < 1 < w[..., 1].max() < 2
    assert {type(size) for x in points for size in x["sizes"]} == {int}


@pytest.mark.slow
def test_the_model_sees_what_it_would_in_a_flat_space():
    flat = {
        "a": Real(-1, 1),
        "b": Real(-1, 2),
        "c": Categorical(list("pqr")),
        "d": Real(1, 9, log=True),
    }
    nested = [Real(-1, [1, 2], shape=2), {"c": flat["c"], "d": flat["d"]}]
    expected = jbo.spaces.encode(flat, {"a": 0.5, "b": 0.0, "c": "q", "d": 3.0})
    found = jbo.spaces.encode(nested, [[0.5, 0.0], {"c": "q", "d": 3.0}])
    np.testing.assert_allclose(found, [0.75, 1 / 3, 0, 0.5**0.5, 0, 0.5], rtol=1e-6)
    np.testing.assert_array_equal(found, expected)
    assert jbo.spaces.columns(nested) == {"0": (0, 1), "1.c": (2, 3, 4), "1.d": (5,)}


def test_a_small_model_is_searched_as_it_is():
    x = jnp.linspace(-1, 1, 9)

    def loss(line):
        return jnp.mean((line.slope[0] * x + line.slope[1] * x**2 + line.offset - x / 2) ** 2)

    found = jbo.minimize(loss, Line(Real(-1, 1, shape=2), Real(-1, 1)), key=KEY, budget=30)
    np.testing.assert_allclose([*found.x.slope, found.x.offset], [0.5, 0, 0], atol=0.03)
    assert found.history.x.slope.shape == (30, 2)
    assert list(found.history.to_pandas())[-3:] == ["slope_0", "slope_1", "offset"]


@pytest.mark.quick_for("[15]")
@pytest.mark.parametrize(
    "space",
    [
        Real(0, 1),
        Real(0, 1, shape=(2, 2)),
        Categorical(["a", "b", "c"]),
        (Real(0, 1), Integer(1, 9)),
        Pair(Real(0, 1, shape=2), None),
        [{"w": Real(0, 1, shape=2)}, {"w": Real(0, 1, shape=2)}],
        {1: Real(0, 1), 0: Real(2, 3)},
        collections.OrderedDict(
            b=Real(0, 1), a=collections.OrderedDict(z=Real(2, 3), y=Real(4, 5))
        ),
    ],
    ids=range(8),
)
def test_a_point_of_any_pytree_goes_back_in_as_it_came_out(space):
    x = plain(space).ask().x
    study = plain(space)
    study.observe(x, 1.0)
    study.enqueue(x)
    table = study.result().history.to_pandas()
    study.observe(table, [0.5])
    for again in (study.ask().x, study.result().x):
        jax.tree.map(np.testing.assert_array_equal, again, x)
    is_parameter = lambda node: hasattr(node, "when")  # noqa: E731
    assert len(jax.tree.leaves(x)) == len(jax.tree.leaves(space, is_leaf=is_parameter))


def test_a_history_goes_through_a_csv_file_and_a_checkpoint(tmp_path):
    study = plain(checkpoint=tmp_path / "study")
    found = study.optimize(lambda x: x["layer"]["w"].sum(), budget=8)
    table = found.history.to_pandas()
    np.testing.assert_array_equal(table["layer.w_2_1"], found.history.x["layer"]["w"][:, 2, 1])
    assert table["layer.gate_0"].isna().equals(table["layer.kind"] == "plain")
    again = plain()
    again.observe(pd.read_csv(io.StringIO(table.to_csv())), table["value"])
    for other in (again, plain(checkpoint=tmp_path / "study")):
        pd.testing.assert_frame_equal(other.result().history.to_pandas(), table)
    with pytest.raises(ValueError, match="does not match"):
        plain(SPACE | {"sizes": [Integer(1, 4)]}, checkpoint=tmp_path / "study")


@pytest.mark.parametrize(
    "fixed",
    [
        {"layer": {"w": np.zeros((3, 2))}, "sizes": [2]},
        {"layer.w": np.zeros((3, 2)), "sizes.0": 2},
        {f"layer.w_{i}_{j}": 0 for i, j in np.ndindex(3, 2)} | {"sizes.0": 2},
    ],
    ids=["nested", "by name", "by entry"],
)
def test_a_part_of_a_point_may_be_given_in_three_ways(fixed):
    study = plain()
    x = study.ask(fixed=fixed).x
    assert (np.abs(x["layer"]["w"]).max(), x["sizes"][0]) == (0, 2)
    study.observe(POINT, 0.0)
    study.correct(1, 0.0, x=fixed)
    assert np.abs(study.result().x["layer"]["w"]).max() == 0


@pytest.mark.slow
def test_rules_name_their_neighbours():
    blend = mixture(["a", "b"]) | {"n": Integer(1, 2), "t": Real(0, 1, when={"n": 2})}
    space = Constrained({"top": blend, "base": blend}, lambda x: x["top"]["a"] - x["base"]["a"])
    points = [trial.x for trial in plain(space).ask_batch(8)]
    blends = [blend for x in points for blend in x.values()]
    np.testing.assert_allclose([blend["a"] + blend["b"] for blend in blends], 1)
    assert {(blend["n"], "t" in blend) for blend in blends} == {(1, False), (2, True)}
    assert max(x["top"]["a"] - x["base"]["a"] for x in points) <= 0


def test_a_guess_a_level_and_a_change_of_shape():
    def train(x):
        yield from range(x["fit"]["epoch"], 0, -1)

    space = {"fit": {"epoch": Fidelity(1, 3), "w": Real(0, 1, shape=2)}}
    study = plain(space)
    assert study.optimize(train, budget=1).x["fit"]["epoch"] == 3
    assert repr(study) == "Study(1 done, best 1 at fit.epoch 3)"
    before, guess = study.result().x["fit"]["w"], jbo.plugins.Guess({"fit": {"w": [0.25, 0.5, 1]}})
    wider = {"fit": space["fit"] | {"w": Real(0, 1, shape=3)}}
    study.change(wider, Guided(jbo.plugins.Plugins([guess])), earlier={"fit.w_2": 0.75})
    np.testing.assert_array_equal(study.result().x["fit"]["w"], [*before, 0.75])
    np.testing.assert_allclose(study.ask().x["fit"]["w"], [0.25, 0.5, 1])


@pytest.mark.parametrize(
    "space",
    [
        {"layer": {"w": Real(-1, 1, shape=(2, 2)), "n": Integer(1, 3)}},
        [Real(-1, 1, shape=2), Real(-1, 1, shape=2)],
        (Real(-1, 1), Real(-1, 1)),
    ],
    ids=["dicts", "arrays", "numbers"],
)
def test_a_gradient_is_shaped_like_the_point(space):
    def squares(x):
        return sum((i + 1) * jnp.sum(part**2) for i, part in enumerate(jax.tree.leaves(x)))

    def outcome(x):
        return jbo.Outcome(squares(x), gradient=jax.grad(squares, allow_int=True)(x))

    state, trials = jbo.ask(jbo.init(space, key=KEY, capacity=2, strategy=RANDOM), 2)
    slopes = jax.vmap(jax.grad(squares, allow_int=True))(trials.x)
    expected = [leaf for leaf in jax.tree.leaves(slopes) if leaf.dtype.kind == "f"]
    for told in (jax.vmap(outcome)(trials.x), jbo.Outcome(np.zeros(2), gradient=slopes)):
        kept = jbo.result(jbo.tell(state, trials.id, told)).history.gradient
        np.testing.assert_array_equal(jax.tree.leaves(kept), expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Real([0, 0], 1), "scalars, unless it has a shape="),
        (lambda: Real([0, 0], 1, shape=3), r"must fit shape=\(3,\)"),
        (lambda: Real(0, 1, shape=(2, 0)), "at least 1"),
        (lambda: Real(0, 1, shape=(10**6, 10**6)), "over the limit"),
        (lambda: plain({"a": {"b": Real(0, 1)}, "a.b": Real(0, 1)}), "both called 'a.b'"),
        (lambda: plain({"a": {"b": Real(0, 1), "c": 3}}), "not 'a.c' to 3"),
        (lambda: plain({"a": Box([0], [1])}), r"use Real\(lower, upper, shape=\)"),
        (lambda: plain().observe(POINT | {"sizes": [2]}, 0.0), r"lacks .*'sizes\.1'"),
        (
            lambda: plain().observe(POINT | {"layer": {"w": [1], "kind": "plain"}}, 0.0),
            r"\(\.\.\., 3, 2\)",
        ),
        (lambda: plain().ask(fixed={"layer": {"w": 0}}), r"must have shape \(3, 2\)"),
        (lambda: plain().ask(fixed={"layer": {"v": 0}}), r"fixed has 'layer\.v'"),
        (lambda: plain().ask(fixed={"layer.w": np.full((3, 2), 1.5)}), r"'layer\.w_0_0'\] is 1\.5"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
