"""Named outcomes, sheets as people save them, and settings that an instrument can take."""

import io

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jbo
from jbo.spaces import Categorical, Real, mixture

SPACE = {"heat": Real(20, 80, step=0.5), "solvent": Categorical(["water", "ethanol"])}
NAMES = {"objectives": {"product": "max", "impurity": "min"}, "constraints": ["pressure"]}
SHEET = "heat,solvent,product,impurity,pressure\n30,water,1,5,-1\n40.5,ethanol,2,4,-2\n"


def lab(**options):
    return jbo.Study(SPACE, **NAMES | options)


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize(
    "sheet",
    [
        lambda: read(SHEET),
        lambda: read(SHEET).iloc[:, ::-1],
        lambda: read(SHEET, dtype=str),
        lambda: read(SHEET.upper()),
        lambda: read(SHEET.replace(",", " , ")),
        lambda: read(SHEET.replace("\n", "\n,,,,\n")),
        lambda: read(SHEET).to_dict("list"),
        lambda: pl.read_csv(io.StringIO(SHEET.replace("\n", "\n,,,,\n"))),
        lambda: pa.Table.from_pandas(read(SHEET)),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(sheet):
    (study := lab()).observe(sheet())
    found = study.result().history.to_pandas()[list(read(SHEET))]
    assert found.to_dict("list") == read(SHEET).to_dict("list")


def test_a_sheet_with_no_rows_adds_nothing():
    (study := lab()).observe(read(SHEET)[:0])
    study.observe(read(SHEET.splitlines()[0] + "\n,,,,\n"))
    assert len(study.result().history.id) == 0


def test_an_export_is_observed_whole_with_its_pending_rows():
    (study := lab()).observe(read(SHEET + "50,water,,,\n"))
    (other := lab()).observe(exported := study.result().history.to_pandas())
    assert list(exported["status"]) == ["done", "done", "pending"]
    pd.testing.assert_frame_equal(other.result().history.to_pandas(), exported)


def test_labelled_values_are_matched_by_their_index():
    sheet, study = read(SHEET), jbo.Study(SPACE)
    study.observe(sheet, sheet["product"][::-1])
    assert study.result().history.value.tolist() == [1, 2]
    with pytest.raises(ValueError, match="index"):
        study.observe(sheet, sheet["product"].set_axis([7, 8]))


def test_a_misspelt_outcome_is_refused_and_nothing_is_lost():
    trial = (study := lab()).ask()
    with pytest.raises(ValueError, match="prodcut"):
        study.tell(trial, {"prodcut": 1, "impurity": 2, "pressure": 0})
    with pytest.raises(ValueError, match="pressure"):
        study.tell(trial, {"product": 1, "impurity": 2})
    assert len(study.pending) == 1


def test_an_objective_is_filled_in_later_and_the_file_keeps_the_names(tmp_path):
    trial = (study := lab(checkpoint=tmp_path / "lab")).ask()
    study.tell(trial, {"pressure": -1, "impurity": 2})
    study = lab(checkpoint=tmp_path / "lab")
    with pytest.raises(ValueError, match="use correct"):
        study.tell(trial, {"product": 7, "impurity": 3})
    study.tell(trial, {"product": 7})
    study.correct(trial, {"impurity": 3})
    history = study.result().history
    assert (history.value.tolist(), history.constraints.tolist()) == ([[7, 3]], [[-1]])
    with pytest.raises(ValueError, match="objectives"):
        lab(checkpoint=tmp_path / "lab", objectives={"impurity": "max", "product": "min"})


@pytest.mark.slow
def test_labels_that_were_never_declared_are_still_matched_after_reopening(tmp_path):
    for columns in (["product", "impurity"], ["impurity", "product"]):
        study = jbo.Study(SPACE, num_objectives=2, checkpoint=tmp_path / "lab")
        study.observe(read(SHEET), read(SHEET)[columns], replicates=True)
    assert study.result().history.value.tolist() == [[1, 5], [2, 4]] * 2


def test_the_pure_loop_matches_names_and_fills_in():
    state = jbo.init(SPACE, key=jax.random.key(0), capacity=8, objectives=NAMES["objectives"])
    state, trials = jbo.ask(state, 2, shared=["heat"])
    assert trials.x["heat"][0] == trials.x["heat"][1]
    state = jbo.tell(state, trials.id, {"impurity": np.array([1.0, 2.0])})
    state = jbo.tell(state, trials.id, {"product": np.array([3.0, 4.0])})
    assert jbo.result(state).history.value[:2].tolist() == [[3, 1], [4, 2]]


@pytest.mark.slow
def test_an_objective_that_is_seldom_measured_does_not_waste_the_other():
    study = jbo.Study({"x": Real(0, 1)}, objectives={"a": "min", "b": "min"})
    for x in np.linspace(0, 1, 12):
        study.observe({"x": x}, {"a": (x - 0.3) ** 2} | ({"b": x} if x in (0, 1) else {}))
    found = study.predict({"x": [0.3, 0.5]})["a"].mean
    np.testing.assert_allclose(found, [0, 0.04], atol=0.005)
    assert study.ask().x["x"] < 0.4


@pytest.mark.slow
def test_predictions_are_by_name_and_keep_their_digits():
    heat, study = np.arange(20.0, 81, 10), lab()
    told = {"product": 1e9 + heat, "impurity": 100 - heat, "pressure": heat / 10 - 6}
    study.observe(pd.DataFrame({"heat": heat, "solvent": "water", **told}))
    found = study.predict({"heat": 45, "solvent": "Water"})
    for name, truth in {"product": 1e9 + 45, "impurity": 55, "pressure": -1.5}.items():
        low, high = found[name].quantile([0.001, 0.999])
        assert low < found[name].mean < high
        assert found[name].mean == pytest.approx(truth, abs=0.3)


@pytest.mark.slow
def test_a_campaign_needs_no_rounding():
    parts = ["a", "b", "c", "d"]
    study = jbo.Study({"heat": SPACE["heat"], **mixture(parts, total=100, max_parts=2, step=5)})
    for _ in range(6):
        batch = study.ask_batch(3, shared=["heat"])
        assert len({trial.x["heat"] for trial in batch}) == 1
        for trial in batch:
            amounts = np.array([trial.x[part] for part in parts])
            assert trial.x["heat"] % 0.5 == 0
            assert (amounts.sum(), (amounts % 5).any()) == (100, False)
            assert np.count_nonzero(amounts) <= 2
            study.tell(trial, np.sum((amounts - [30, 0, 70, 0]) ** 2) / 100 + trial.x["heat"] / 80)
    best = study.result().x
    assert abs(best["a"] - 30) + abs(best["c"] - 70) <= 30


@pytest.mark.slow
@pytest.mark.parametrize("objectives", [{"a": "min"}, {"a": "min", "b": "max"}], ids=len)
def test_a_predictions_density_is_the_slope_of_its_quantiles(objectives):
    study, t = jbo.Study({"t": jbo.spaces.Real(0, 9)}, objectives=objectives), np.arange(8.0)
    values = {"a": np.exp(2 * np.sin(2 * t)), "b": np.cos(3 * t)}
    study.observe({"t": t} | {name: values[name] for name in objectives})
    for found in study.predict({"t": [2.5, 8.5]}, noisy=True).values():
        low, middle, high = found.quantile([0.699, 0.7, 0.701])
        np.testing.assert_allclose(np.exp(found.log_density(middle)), 0.002 / (high - low), 1e-3)
