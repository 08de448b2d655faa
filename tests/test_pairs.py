"""A quick sample of the pairs of features, and every pair that is refused."""

from pathlib import Path

import pytest

from tests.pairs import FRONT_ENDS, table, works

REFUSED = [
    (("fidelity", "objectives"), "Sampler"),
    *((("transfer", "objectives"), name) for name in FRONT_ENDS),
    *((("transfer", "linear model"), name) for name in FRONT_ENDS),
    *((("objectives", "trust region"), name) for name in FRONT_ENDS),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("features", "front_end"),
    [
        (("transfer", "outcome constraints", "trust region"), "minimize"),
        (("conditions", "input constraints", "fidelity", "batches"), "Study"),
        (("fidelity", "objectives"), "Study"),
        (("noise", "outcome constraints", "objectives"), "Sampler"),
    ],
    ids=str,
)
def test_features_work_together(features, front_end):
    assert works(features, front_end)


@pytest.mark.slow
@pytest.mark.parametrize(("pair", "front_end"), REFUSED, ids=str)
def test_a_pair_is_refused_at_once_by_name(pair, front_end):
    assert not works(pair, front_end)


def test_the_manual_has_these_refusals():
    page = (Path(__file__).parents[1] / "docs" / "concepts.md").read_text(encoding="utf-8")
    assert table(lambda *cell: cell not in REFUSED) in page
