"""Statistics and pictures of made-up regrets, against SciPy and pandas."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

import jbo
from jbo import analysis

RANDOM = np.random.default_rng(0)
REGRET = np.minimum.accumulate(
    RANDOM.lognormal(np.arange(3)[:, None, None] / 2, 1, (4, 3, 16, 5)), axis=-1
)
REGRET[0, :2, :4], REGRET[1, :, :3, :2] = 0, np.inf
FOUND = jbo.Benchmark(
    problems=("a_1", "$b^", "c", ("d", 2)),
    strategies=("_new", "$old^", "50%"),
    seeds=tuple(range(16)),
    regret=REGRET,
    value=REGRET + 1,
    cost=np.cumsum(RANDOM.uniform(1, 2, REGRET.shape), axis=-1),
    ok=np.ones(REGRET.shape[:3], bool),
    dims=(2,) * 4,
    num_objectives=(1, 1, 2, 1),
)


def broken_at(*places):
    ok = FOUND.ok.copy()
    for place in places:
        ok[place] = False
    return dataclasses.replace(FOUND, ok=ok, regret=np.where(ok[..., None], REGRET, np.nan))


def test_ranks_and_their_intervals():
    by_seed, ranks = stats.rankdata(REGRET, axis=1).mean(axis=0), analysis.rank(FOUND)
    np.testing.assert_allclose(ranks.estimate, by_seed.mean(axis=1))
    expected = stats.bootstrap([by_seed], np.mean, axis=1, method="percentile", random_state=0)
    np.testing.assert_allclose([ranks.lower, ranks.upper], expected.confidence_interval, atol=0.03)


def test_targets_are_cocos():
    expected = (REGRET[..., None] <= 10 ** np.arange(2, -8.1, -0.2)).mean(axis=(0, 2, 4))
    np.testing.assert_allclose(analysis.targets_reached(FOUND).estimate, expected)
    np.testing.assert_allclose(
        analysis.targets_reached(FOUND, [0]).estimate[:, -1], [1 / 16, 1 / 16, 0]
    )


def test_paired_tests_are_corrected_by_holms_method():
    table = analysis.paired_tests(FOUND, against="50%")
    each, overall = table[:8], table[8:]
    expected = [
        stats.wilcoxon(runs[i, :, -1], runs[2, :, -1]).pvalue for i in (0, 1) for runs in REGRET
    ]
    np.testing.assert_allclose(each.p_value, expected)
    np.testing.assert_allclose(
        each.win[:4], np.mean(REGRET[:, 0, :, -1] < REGRET[:, 2, :, -1], axis=1)
    )
    holm = [
        min(1, max((8 - k) * q for k, q in enumerate(sorted(expected)) if q <= p)) for p in expected
    ]
    np.testing.assert_allclose(each.corrected, holm)
    assert overall.p_value.iloc[0] == stats.wilcoxon(each.win[:4] - 0.5).pvalue
    assert np.isfinite(analysis.paired_tests(FOUND, evaluations=1).corrected).all()


def test_the_tables():
    tidy, medians = FOUND.to_pandas(), analysis.medians(FOUND, evaluations=4)
    chosen = tidy.query("problem == 'c' and strategy == '50%' and evaluation == 4")
    np.testing.assert_array_equal(chosen.regret, REGRET[2, 2, :, 3])
    assert medians.loc["c", "50%"] == chosen.regret.median()
    np.testing.assert_allclose(medians.loc["mean rank"], analysis.rank(FOUND).estimate[:, 3])
    assert r"a\_1" in medians.to_latex(escape=True)


def test_runs_that_broke_count_in_nothing():
    found = broken_at(np.s_[:, 2], np.s_[2, 0, 5:])
    ranks, medians = analysis.rank(found).estimate, analysis.medians(found)
    two = stats.rankdata(REGRET[:, :2], axis=1)
    expected = np.mean(
        [runs[:, : 5 if p == 2 else None].mean(axis=1) for p, runs in enumerate(two)], axis=0
    )
    np.testing.assert_allclose(ranks[:2], expected)
    assert np.isnan(ranks[2]).all() and np.isnan(analysis.targets_reached(found).estimate[2]).all()
    assert medians.loc["c", "_new"] == np.median(REGRET[2, 0, :5, -1])
    assert medians.loc["runs that broke"].tolist() == [11, 0, 64]
    assert analysis.paired_tests(found).pairs.tolist() == [16, 16, 5, 16, *[0] * 8, 4, 0, 0]


@pytest.mark.slow
def test_the_pictures_show_the_numbers_and_keep_names_as_text():
    found = broken_at(np.s_[2, 0, 5:], np.s_[3, 1])
    figure = jbo.plot.benchmark(found)
    assert [text.get_text() for text in figure.legends[0].texts] == list(found.strategies)
    assert figure.axes[2].get_title() == "c (11 broke)"
    np.testing.assert_allclose(
        figure.axes[2].lines[0].get_ydata(), np.median(REGRET[2, 0, :5], axis=0)
    )
    (volume,) = jbo.plot.hypervolume(found).axes
    np.testing.assert_allclose(volume.lines[1].get_ydata(), 1 + np.median(REGRET[2, 1], axis=0))
    by_cost = jbo.plot.benchmark(found, by="cost")
    spent, shown = by_cost.axes[2].lines[1].get_xydata()[50]
    assert shown == np.median(np.min(REGRET[2, 1], 1, where=found.cost[2, 1] <= spent, initial=9))
    ranks, shares = jbo.plot.rank(found), jbo.plot.targets_reached(found)
    np.testing.assert_allclose(ranks.lines[1].get_ydata(), analysis.rank(found).estimate[1])
    np.testing.assert_allclose(shares.lines[0].get_xdata(), np.arange(1, 6) / 2)
    for drawn in (figure, by_cost, ranks.figure, shares.figure):
        drawn.canvas.draw()
