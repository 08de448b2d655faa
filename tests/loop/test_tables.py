"""Results as users bring them: exported histories, CSV files, rounding and blanks."""

import io

import jax
import numpy as np
import pandas as pd
import pytest

import jbo
from jbo.spaces import Box, Categorical, Discrete, Integer, Pool, Real

STRATEGY = jbo.RandomSearch()
LABELS = [None, "None", "NA", True, "true", 1, "1", "01", 2.5, (64, 64), [2], "a,b", np.tanh]
SPACES = {
    "labels": {"any": Categorical(LABELS), "rate": Real(1e-5, 0.1, log=True)},
    "numbers": {"depth": Categorical([None, 4, 8]), "step": Discrete(np.arange(0, 1, 0.1))},
    "texts": {
        "code": Categorical(["01", "2", "NA"]),
        "flag": Categorical([True, False]),
        "n": Integer(1, 9),
    },
    "fields": {"value": Real(0, 1), "status": Categorical(["pending", "x"]), "id": Integer(1, 9)},
    "box": Box([0, 10], [1, 20]),
    "pool": Pool(pd.DataFrame({"value": np.arange(30) / 7, "index": np.arange(30) % 4})),
}


def by_study(space, x, values):
    study = jbo.Study(space, strategy=STRATEGY)
    study.observe(x, values)
    return study.result().history


def by_function(space, x, values):
    state = jbo.init(space, key=jax.random.key(0), capacity=64, strategy=STRATEGY)
    return jbo.result(jbo.observe(state, x, values)).history


@pytest.fixture(params=[by_study, by_function])
def observed(request):
    return request.param


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)))


@pytest.mark.quick_for("by_study-labels|by_function-pool")
@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_an_exported_history_comes_back_whole(observed, space):
    study = jbo.Study(space, strategy=STRATEGY)
    pending, cancelled, failed, *done = (study.ask() for _ in range(28))
    study.cancel(cancelled)
    study.tell(failed, np.nan)
    for trial in done:
        study.tell(trial, trial.id / 4)
    table = study.result().history.to_pandas()
    assert table.status[pending.id] == "pending"
    for given in (table, through_csv(table).iloc[:, ::-1], table.to_dict("records")):
        back = observed(space, given, table["value"]).to_pandas()
        pd.testing.assert_frame_equal(back, table, check_dtype=False)
        labels = list(table.select_dtypes(object, exclude="string"))
        assert bool(labels) == any(space is SPACES[name] for name in ("labels", "numbers"))
        assert repr(back[labels].to_numpy().tolist()) == repr(table[labels].to_numpy().tolist())


def test_a_value_filled_in_for_a_pending_row_counts(observed):
    table = pd.DataFrame({"x0": [0, 1], "x1": [10, 20], "status": "pending", "value": [3, None]})
    history = observed(SPACES["box"], table, table["value"])
    assert history.status[:2].tolist() == [jbo.Status.DONE, jbo.Status.PENDING]


def test_a_parameter_named_status_says_nothing_of_the_trial(observed):
    x = {"value": [0.5], "status": ["pending"], "id": [1]}
    assert observed(SPACES["fields"], x, [np.nan]).status[0] == jbo.Status.FAILED


def test_rounding_and_missing_values_are_understood(observed):
    x = {"depth": pd.array([pd.NA, 4, 8], "Int64"), "step": [0.3, np.float32(0.7), 0]}
    table = observed(SPACES["numbers"], x, pd.array([1, pd.NA, 2], object)).to_pandas()
    assert table.depth.tolist() == [None, 4, 8]
    assert table.status.tolist() == ["done", "failed", "done"]
    np.testing.assert_array_equal(
        table.step, np.arange(0, 1, 0.1)[[3, 7, 0]].astype(table.step.dtype)
    )
    x = {"any": [(64, 64), None], "rate": np.float32([1e-5, 0.1])}
    rates = observed(SPACES["labels"], x, [1, 2]).x["rate"][:2]
    np.testing.assert_array_equal(rates, np.array([1e-5, 0.1], rates.dtype))


TEXTS = {"code": ["01", "2"], "flag": [True, False], "n": [1, 2]}


@pytest.mark.parametrize(
    ("space", "x", "message"),
    [
        ("texts", TEXTS | {"n": [1, None]}, "'n'.* is blank.* row 1"),
        ("texts", TEXTS | {"n": [1, pd.NA]}, "'n'.* is blank.* row 1"),
        ("texts", TEXTS | {"n": [1, ""]}, "'n'.* is blank.* row 1"),
        ("texts", TEXTS | {"n": [1, "2,5"]}, "'n'.* '2,5', in row 1"),
        ("texts", TEXTS | {"flag": [np.nan, True]}, "'flag'.* is blank.* row 0"),
        (
            "fields",
            {"value": [0, 1], "status": ["x", None], "id": [1, 1]},
            "'status'.* is blank.* row 1",
        ),
        ("numbers", {"depth": [4, 4], "step": [0.3, 0.31]}, "'step'.*0.31.* not one of.* row 1"),
        ("labels", {"any": ["1.0", None], "rate": [0.1, 0.1]}, "'any'.* could be any of.* row 0"),
        ("labels", {"any": [None, None], "rate": [0.1, 0.10001]}, "'rate'.* outside.* row 1"),
        ("box", [[0, 10], [0, np.nan]], "'x1'.* is blank.* row 1"),
        ("pool", {"value": [0, np.nan], "index": [0, 1]}, "'value'.* is blank.* row 1"),
    ],
)
def test_a_bad_cell_is_named(observed, space, x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        observed(SPACES[space], x, [1, 2])


def test_integers_that_could_be_labels_or_indices_are_refused():
    space = {"n": Categorical([1, 2, None])}
    assert by_function(space, {"n": [1]}, [0]).to_pandas().n[0] == 1
    with pytest.raises(ValueError, match=r"labels.* or their indices"):
        by_function(space, {"n": np.array([1])}, [0])


def test_a_blank_in_regression_data_or_a_pool_is_named():
    table = pd.DataFrame({"a": [1, 2, 3], "b": [1, 2, None]})
    for make in (Pool, lambda x: jbo.Dataset(x, [1, 2, 3])):
        with pytest.raises(ValueError, match="NaN or a blank, in row 2, column 1"):
            make(table)
