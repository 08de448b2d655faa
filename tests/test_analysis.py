import jax
import numpy as np
import pytest
from scipy import stats

import jbo
from jbo.analysis import compare, summarize, table

REGRET = np.random.default_rng(0).lognormal(size=(100, 3))


@pytest.mark.parametrize("statistic", ["median", "mean"])
def test_intervals_match_scipys_bootstrap(statistic):
    function = getattr(np, statistic)
    ours = summarize(REGRET, statistic=statistic, confidence=0.9)
    theirs = stats.bootstrap(
        [REGRET], function, confidence_level=0.9, method="percentile", random_state=0
    )
    np.testing.assert_allclose(ours.estimate, function(REGRET, axis=0))
    np.testing.assert_allclose([ours.lower, ours.upper], theirs.confidence_interval, rtol=0.04)


def test_a_run_that_found_nothing_is_the_worst():
    assert summarize([1, 2, np.nan]).estimate == 2
    found = compare([1, np.nan, np.nan, 1], [np.nan, np.nan, 5, 2])
    assert (found.win.estimate, found.difference.estimate) == (0.625, -0.5)


def test_pairing_shows_a_gain_that_the_spread_would_hide():
    first = REGRET[:, 0]
    second = first + np.where(np.arange(100) < 70, 0.01, -0.01)
    found = compare(first, second)
    assert 0.5 < found.win.lower < found.win.estimate == pytest.approx(0.7)
    assert found.difference.upper < 0
    assert found.p_value == pytest.approx(stats.binomtest(70, 100).pvalue)


def test_the_table_is_tidy():
    strategies = [jbo.BayesOpt(acquisition=jbo.acquisitions.UCB(beta=beta)) for beta in (1, 4)]
    inputs = jbo.grid(key=jax.random.split(jax.random.key(0)), strategy=strategies)
    frame = table(inputs, regret=REGRET[:4], seconds=[5, 6, 7, 8])
    assert list(frame) == ["run", "step", "strategy.acquisition.beta", "regret", "seconds"]
    assert frame.iloc[5].tolist() == [1, 3, 4, REGRET[1, 2], 6]
    assert table([7, 8], value=[1, 2]).to_numpy().tolist() == [[0, 7, 1], [1, 8, 2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: summarize([]), r"shape \(runs"),
        (lambda: summarize([1], statistic="mode"), "statistic"),
        (lambda: summarize([1], confidence=95), "confidence"),
        (lambda: compare([1, 2], [1]), "one shape"),
        (lambda: table({"a": [1]}, b=[1, 2]), "input a"),
        (lambda: table({"a": [1]}, a=[1]), "share a name"),
        (lambda: table(a=REGRET, b=[1]), "outputs must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
