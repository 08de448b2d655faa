import jax
import numpy as np
import pandas as pd
import pytest

import jbo
from jbo.spaces import Categorical, Discrete, Integer, Real, Table

FRAME = pd.DataFrame(
    {
        "ligand": np.resize(["PPh3", "XPhos", "dppf"], 20),
        "hours": np.resize([1, 24], 20),
        "batch": np.arange(20) ** 2,
        "mass": np.linspace(0.1, 2, 20),
        "dry": np.arange(20) < 5,
    },
    index=np.arange(20)[::-1],
)


def test_the_model_sees_what_it_would_in_the_named_space():
    named = {
        "ligand": Categorical(["PPh3", "XPhos", "dppf"]),
        "hours": Discrete([1, 24]),
        "batch": Integer(0, 361),
        "mass": Real(0.1, 2),
        "dry": Categorical([False, True]),
    }
    np.testing.assert_allclose(*(jbo.spaces.encode(s, FRAME) for s in (Table(FRAME), named)))


@pytest.mark.slow
def test_the_compiled_loop_tries_each_row_once():
    space = Table(FRAME)
    found = jbo.minimize(lambda x: x["mass"], space, key=jax.random.key(0), budget=20, batch_size=2)
    table = found.history.to_pandas().set_index("index").sort_index()
    assert found.index == 0
    for name in ("ligand", "hours", "batch", "dry"):
        assert table[name].tolist() == FRAME[name].tolist()


def test_a_study_gives_rows_and_refuses_what_is_none(tmp_path):
    def study(frame=FRAME):
        return jbo.Study(Table(frame), strategy=jbo.RandomSearch(), checkpoint=tmp_path / "study")

    study().observe(FRAME.iloc[[1]], [1.0])
    study().exclude({"hours": 1})
    trials = study().ask_batch(8, fixed={"ligand": "XPhos"})
    assert sorted(trial.index for trial in trials) == [7, 13, 19]
    assert all(trial.x == FRAME.iloc[trial.index].to_dict() for trial in trials)
    with pytest.raises(ValueError, match=r"x\['mass'\] is 0.125, unlike the nearest row"):
        study().observe(FRAME.iloc[[0]].assign(mass=0.125), [1.0])
    with pytest.raises(ValueError, match="does not match"):
        study(FRAME.iloc[::-1])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"a": ["x", None]}, "column 'a' is blank, in row 1"),
        ({"a": [1, np.inf]}, "column 'a' has an infinity"),
        ({"a": [1, 2], "b": [1]}, "one length"),
        ({"a": []}, "column 'a' must be a list"),
        ({"name": [f"row {i}" for i in range(300)]}, "column 'name' has 300 labels"),
    ],
)
def test_a_wrong_table_is_named(columns, cause):
    with pytest.raises(ValueError, match=cause):
        Table(columns)


def test_a_slip_among_numbers_is_pointed_out():
    with pytest.warns(UserWarning, match="'mass' is taken as labels because of '3,5', in row 2"):
        Table({"mass": ["1.5", "2.5", "3,5"]})
