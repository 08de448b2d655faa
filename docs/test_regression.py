"""The examples of regression.md give the answers that they were made from."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import jbo
from docs.test_examples import names_in


@pytest.fixture(scope="module")
def page():
    return names_in("regression.md")


def test_the_examples_find_the_truth(page):
    assert 0.8 < page.errors.std() < 1.2
    np.testing.assert_allclose(page.sparse.noise_variance**0.5, 0.1, rtol=0.05)
    np.testing.assert_allclose(jbo.predict(page.robust, page.x).mean, np.sin(9 * page.x), atol=0.15)
    np.testing.assert_allclose(jbo.predict(page.waiting, [0.1, 0.9]).mean, [0.4, 3.6], atol=0.6)
    assert page.study.result().value >= np.quantile(page.potency, 0.99)
    assert abs(page.utilities[0]) < 0.01 and (np.diff(page.utilities) < 0).all()
    np.testing.assert_allclose(page.joint.mean[0], np.sin(9 * 0.85) * np.array([1, -2]), rtol=0.1)


def test_chemists_choices_are_ranked_better_than_by_logistic_regression(page, reference_data):
    table = np.load(reference_data / "molskill" / "molskill.npz")
    first, second = stats.zscore(table["descriptors"])[table["pairs"].T]
    chosen, folds, scores = table["label"], np.arange(len(first)) % 5, []
    for test in folds == np.arange(5)[:, None]:
        posterior = page.preferences(first[~test], second[~test], chosen[~test])
        chances = jbo.predict(posterior, np.c_[first, second][test], noisy=True).mean
        scores.append(roc_auc_score(chosen[test], chances))
    assert np.mean(scores) > 0.662
