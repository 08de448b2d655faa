"""A recommendation obeys all that a proposal does."""

import jax
import numpy as np
import pytest

import jbo
from jbo.spaces import Constrained, Fidelity, Real

LIMITED = Constrained(
    {"width": Real(0, 1), "epoch": Fidelity(1, 10)}, lambda x: x["width"] * x["epoch"] - 5
)


def limited():
    study, width = jbo.Study(LIMITED), np.array([0.1, 0.3, 0.5, 0.7, 0.9, 1])
    study.observe({"width": width, "epoch": [10] * 3 + [5] * 3}, 1 - width)
    return study


def test_it_keeps_a_constraint_at_the_upper_level():
    assert limited().recommend() == {"width": 0.5, "epoch": 10}


@pytest.mark.slow
def test_so_does_a_search():
    space = Constrained(LIMITED.space | {"c": Real(0, 1)}, LIMITED.fn)
    study, width = jbo.Study(space), np.array([0.1, 0.3, 0.5, 0.7, 0.9, 1])
    study.observe({"width": width, "epoch": [10] * 3 + [5] * 3, "c": [0.5] * 6}, 1 - width)
    assert study.recommend({"c": 0.5}) == {
        "width": pytest.approx(0.5, abs=1e-3),
        "epoch": 10,
        "c": 0.5,
    }


@pytest.mark.slow
def test_it_keeps_away_from_failures():
    a, c = np.random.default_rng(0).random((2, 30))
    study = jbo.Study({"a": Real(0, 1), "c": Real(0, 1)})
    study.observe({"a": a, "c": c}, np.where(a > 0.6, np.nan, 1 - a + 0.1 * c))
    assert study.recommend({"c": 0.5})["a"] == pytest.approx(0.55, abs=0.07)


def constrained(readings):
    a = np.linspace(0, 1, 28)
    state = jbo.init(jbo.spaces.Box(0, 1), key=jax.random.key(0), capacity=28, num_constraints=1)
    return jbo.observe(state, a, jbo.Outcome(1 - a, constraints=readings))


def test_it_has_met_its_constraints():
    readings = np.append(np.random.default_rng(0).normal(-1, 0.3, 27), 0.05)
    assert jbo.recommend(constrained(readings))[0] == pytest.approx(26 / 27)


@pytest.mark.parametrize("fixed", [None, {0: 0.5}])
def test_it_says_when_nothing_is_feasible(fixed):
    with pytest.raises(ValueError, match="no result is feasible"):
        jbo.recommend(constrained(np.linspace(1, 2, 28)), fixed=fixed)
