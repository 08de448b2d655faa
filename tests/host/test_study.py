import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import jbo
from jbo.spaces import Box, Categorical, Discrete, Integer, Pool, Real

SPACE = {
    "rate": Real(1e-5, 0.1, log=True),
    "depth": Integer(1, 8),
    "kind": Categorical(["a", "b", "c"]),
}


def loss(x):
    return (np.log10(x["rate"]) + 3) ** 2 + (x["depth"] - 5) ** 2 / 4 + (x["kind"] != "b")


def plain(space=SPACE, **settings):
    return jbo.Study(space, strategy=jbo.RandomSearch(), **settings)


def test_grows_on_few_compilations_and_a_second_study_on_none(compilations):
    study = jbo.Study(SPACE)
    found = study.optimize(loss, budget=140)
    assert found.value < 1e-4
    assert found.x == {"rate": pytest.approx(1e-3, rel=0.03), "depth": 5, "kind": "b"}
    assert [type(value) for value in found.x.values()] == [float, int, str]
    assert repr(study).startswith("Study(140 done, best ")
    assert compilations.count("jit(propose)") == 4  # the design, then 64, 128 and 256 rows
    compilations.clear()
    jbo.Study(SPACE, seed=1).optimize(loss, budget=140)
    assert not compilations
    assert jbo.labels(SPACE, jbo.recommend(jbo.resize(study.state, 140)))["kind"] == "b"


@pytest.mark.parametrize(("slope", "end"), [(1, 1e-5), (-1, 0.1)])
def test_a_line_for_100_steps_ends_on_the_bound_as_written(slope, end):
    found = jbo.Study(SPACE).optimize(lambda x: slope * np.log(x["rate"]), budget=100)
    assert found.x["rate"] == end
    assert found.history.to_pandas().rate.between(1e-5, 0.1).all()


def test_offsets_beyond_float32_and_trials_in_flight():
    study = jbo.Study(Box([1e9], [1e9 + 1]))
    study.optimize(lambda x: 1e9 + (x[0] - 1e9 - 0.3) ** 2, budget=10)
    trials = [study.ask() for _ in range(8)]
    assert pdist([trial.x for trial in trials]).min() > 1e-4
    study.cancel(trials[1])
    for trial in trials[:1:-1]:
        study.tell(trial, 1e9 + (trial.x[0] - 1e9 - 0.3) ** 2)
    assert [trial.id for trial in study.pending] == [10]
    found = study.optimize(lambda x: 1e9 + (x[0] - 1e9 - 0.3) ** 2, budget=22)
    assert found.x[0] - 1e9 == pytest.approx(0.3, abs=0.005)
    assert len(found.history.id) == 23


def test_earlier_results_are_matched_by_name():
    study = plain()
    study.observe({"kind": "c", "depth": 2, "rate": 0.1}, 1 + 1e-12)
    study.observe({"kind": ["a", "b"], "depth": [3, 4], "rate": [1e-5, 0.01]}, [2, np.nan])
    frame = pd.DataFrame({"score": [0.5], "kind": ["b"], "depth": [8.0], "rate": [0.02]})
    study.observe(frame, frame.score)
    table = study.result().history.to_pandas()
    assert table.kind.tolist() == ["c", "a", "b", "b"]
    assert table.depth.tolist() == [2, 3, 4, 8]
    assert table.rate.tolist() == [0.1, 1e-5, 0.01, 0.02]
    assert table.value[0] == 1 + 1e-12
    assert table.status[2] == "failed"


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"rate": 0.01, "depth": 2}, "lacks.*kind"),
        ({"rate": 0.01, "depth": 2, "kind": "z"}, "'z', which is not one of"),
        ({"rate": 0.5, "depth": 2, "kind": "a"}, "rate.*outside"),
        ({"rate": 0.01, "depth": 2.5, "kind": "a"}, "depth.*outside"),
    ],
)
def test_a_bad_point_is_refused_and_changes_nothing(x, message):
    study = plain()
    with pytest.raises(ValueError, match=message):
        study.observe(x, 1.0)
    assert repr(study) == "Study(nothing found yet)"


def test_a_trial_is_told_once():
    study = plain()
    study.tell(study.ask(), 1.0)
    for trial, message in [(0, "already done"), (1, "unknown"), (-1, "at least 0")]:
        with pytest.raises(ValueError, match=message):
            study.tell(trial, 0.0)
    assert study.result().value == 1


def test_an_interruption_loses_nothing_and_a_caught_error_fails_the_trial():
    study, seen = plain(num_constraints=1), []

    def fn(x):
        seen.append(x)
        if error := {3: KeyboardInterrupt, 5: ZeroDivisionError}.get(len(seen)):
            raise error
        return jbo.Outcome(loss(x), constraints=[0], aux={"call": len(seen)})

    with pytest.raises(KeyboardInterrupt):
        study.optimize(fn, budget=5)
    history = study.optimize(fn, budget=5, catch=ZeroDivisionError).history
    assert seen[2] == seen[3]
    np.testing.assert_array_equal(history.aux["call"], [1, 2, 4, np.nan, 6])
    assert history.status[3] == jbo.Status.FAILED


def test_choices_keep_their_type_until_the_space_is_exhausted(tmp_path):
    choices = [None, True, 1, 1.0, "1", (64, 64), [2], {"a": 1}, b"x", np.tanh]
    space = {"any": Categorical(choices), "number": Discrete([1, 2.5])}
    plain(space, checkpoint=tmp_path / "study").ask_batch(5)
    study, seen = plain(space, checkpoint=tmp_path / "study"), []
    study.observe({"any": (64, 64), "number": 1}, 0.0)
    with pytest.warns(UserWarning, match="exhausted"):
        study.optimize(lambda x: seen.append(repr(x)) or 0.0, budget=30)
    expected = {
        repr({"any": choice, "number": number}) for choice in choices for number in (1, 2.5)
    }
    assert {*seen, repr({"any": (64, 64), "number": 1})} == expected
    assert len(seen) == len(set(seen))
    with pytest.raises(RuntimeError, match="exhausted"):
        study.ask()


def test_a_pools_trials_have_its_rows():
    rows = np.array([[0.1, 1], [0.2, 2], [0.3, 3]])
    trials = plain(Pool(rows)).ask_batch(5)
    assert sorted((t.index, *t.x) for t in trials) == [(i, *row) for i, row in enumerate(rows)]


def test_the_bar_shows_the_best_and_stays_out_of_logs(capsys):
    plain().optimize(lambda x: 0.25, budget=2)
    assert not capsys.readouterr().err
    plain().optimize(lambda x: 0.25, budget=2, progress=True)
    assert "best 0.25" in capsys.readouterr().err


def test_a_space_serves_a_float32_trace_and_a_study():
    space = Box([0.1], [0.2])
    search = jax.jit(
        lambda key: jbo.minimize(jnp.sum, space, key=key, budget=2, strategy=jbo.RandomSearch()).x
    )
    assert search(jax.random.key(0)).dtype == np.float32
    assert plain(space).ask().x.dtype == np.float64
