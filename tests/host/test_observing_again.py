"""A script that is run again adds nothing twice, and a true replicate is still added."""

import io

import numpy as np
import pandas as pd
import pytest

import jbo
from jbo.spaces import Categorical, Pool, Real

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SPACE = {"t": Real(0, 100), "base": Categorical(["KOH", "NaOH"])}
SHEET = pd.DataFrame({"t": [10, 10, 100 / 3, 40], "base": "KOH", "gain": [0, 0, 1 / 7, 5]})


@pytest.fixture
def script(tmp_path):
    settings = {"objectives": {"gain": "max"}, "strategy": jbo.RandomSearch()}
    return lambda: jbo.Study(SPACE, checkpoint=tmp_path / "lab", **settings)


def gains(study):
    return [trial.value and trial.value["gain"] for trial in study.trials]


def known(count):
    return pytest.warns(UserWarning, match=f"^{count} of these .* in the study already")


def test_only_the_new_rows_of_a_sheet_are_added(script):
    script().observe(SHEET)
    saved = pd.read_csv(io.StringIO(SHEET[::-1].to_csv(float_format="%.15g")))
    with known(4):
        script().observe(saved)
    more = pd.DataFrame({"t": [10, 40, *range(50, 58)], "base": "KOH", "gain": [0, 6, *[1] * 8]})
    with known(4):
        script().observe(pd.concat([more, SHEET], ignore_index=True))
    assert sorted(gains(script())) == sorted([*SHEET.gain, *more.gain])


def test_replicates_are_added(script):
    (study := script()).observe(SHEET)
    study.observe(SHEET.assign(gain=SHEET.gain + 1))
    study.observe(SHEET, replicates=True)
    with pytest.warns(UserWarning, match="trial 0 were added again, as a replicate"):
        study.observe({"t": [10, 20, 30], "base": ["KOH"] * 3, "gain": [0, 1, 2]})
    for _ in range(2):
        study.observe({"t": 70, "base": "KOH"}, 1.0)
    assert len(study.trials) == 17


def test_blanks_are_filled_in_and_an_edit_is_refused(script):
    script().observe(SHEET.assign(gain=[0, None, None, None]))
    with known(1):
        script().observe(SHEET)
    with pytest.raises(ValueError, match=r"row 3 is trial 3.*\[50\.\].*\[5\.\]"):
        script().observe(SHEET.assign(gain=[0, 0, 1 / 7, 50]))
    assert gains(script()) == SHEET.gain.tolist()


def test_a_trial_that_was_mended_stays_so(script):
    (study := script()).observe(SHEET)
    study.correct(3, 50.0, x={"t": 41})
    study.correct(2, None)
    with known(4):
        script().observe(SHEET)
    assert gains(study) == [0, 0, None, 50]


def test_an_export_that_has_been_filled_in_goes_back(script):
    study = script()
    study.optimize(lambda x: x["t"], budget=3)
    study.ask_batch(5)
    sheet = study.result().history.to_pandas()
    with known(4):
        script().observe(sheet.assign(gain=sheet.t.where(sheet.id < 7)))
    assert gains(study) == [*sheet.t[:7], None]


def test_a_script_that_observes_row_by_row_is_known_too(script):
    def run(rows):
        study = script()
        for _, row in rows.iterrows():
            study.observe(row)

    run(SHEET[:3])
    with known(1):
        run(SHEET)
    assert gains(script()) == SHEET.gain.tolist()
    with pytest.warns(UserWarning, match="as a replicate"):
        run(SHEET[3:])
    assert len(script().trials) == 5


def test_equal_rows_of_a_pool_go_in_turn():
    rows = np.array([[0.0], [0.0], [0.0], [1.0]])
    study = jbo.Study(Pool(rows), strategy=jbo.RandomSearch())
    study.observe(rows[[0, 3]], [1, 2])
    with known(2):
        study.observe(rows[[0, 3, 0]], [1, 2, 3])
    assert [trial.index for trial in study.trials] == [0, 3, 1]


def test_a_rerun_fills_in_one_row_and_later_cells_and_runs_the_blank_ones(script):
    script().observe(sheet := SHEET.assign(gain=[0, 0, None, None]))
    script().observe(SHEET[3:])
    with known(4):
        (study := script()).observe(sheet)
    study.optimize(lambda x: 9.0, budget=4)
    with known(2):
        study.observe(SHEET[:2], jbo.Outcome([0, 0], cost=[2, 3], aux={"note": ["a", "b"]}))
    history = script().result().history
    assert gains(study) == [0, 0, 9, 5]
    assert (history.cost[:2].tolist(), history.aux["note"][1]) == ([2, 3], "b")
