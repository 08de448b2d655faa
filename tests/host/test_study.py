import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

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


@pytest.mark.slow
def test_grows_on_few_compilations_and_a_second_study_on_none(compilations):
    study = jbo.Study(SPACE)
    found = study.optimize(loss, budget=140)
    assert found.value < 1e-4
    assert found.x == {"rate": pytest.approx(1e-3, rel=0.03), "depth": 5, "kind": "b"}
    assert [type(value) for value in found.x.values()] == [float, int, str]
    assert repr(study).startswith("Study(140 done, best ")
    assert compilations.count("jit(propose)") == 3  # the design, then 128 and 384 rows
    compilations.clear()
    jbo.Study(SPACE, seed=1).optimize(loss, budget=140)
    assert not compilations
    assert jbo.labels(SPACE, jbo.recommend(jbo.resize(study.state, 140)))["kind"] == "b"


@pytest.mark.slow
@pytest.mark.parametrize(("slope", "end"), [(1, 1e-5), (-1, 0.1)])
def test_a_line_for_100_steps_ends_on_the_bound_as_written(slope, end):
    found = jbo.Study(SPACE).optimize(lambda x: slope * np.log(x["rate"]), budget=100)
    assert found.x["rate"] == end
    assert found.history.to_pandas().rate.between(1e-5, 0.1).all()


@pytest.mark.slow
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
    for trial in study.pending:
        study.tell(trial, seen.append(repr(trial.x)) or 0.0)
    study.observe({"any": (64, 64), "number": 1}, 1.0)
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


@pytest.mark.parametrize("choice", [Discrete([0.1, 0.5]), Categorical([0.1, 2]), Discrete([1, 2])])
def test_a_result_before_any_success(choice):
    study = plain({"a": choice})
    assert not study.result().found
    assert not study.optimize(lambda x: np.nan, budget=2, progress=True).found


@pytest.mark.parametrize(
    ("origin", "values"),
    [(0, [3, 1, 2, 1e300]), (1e9, [3, 1, 2, 4]), (0, 1e9 + np.array([3, 1, 2, 1e3]))],
    ids=["overflow", "bounds", "offset"],
)
def test_a_state_that_float32_would_spoil_is_refused(origin, values):
    study = plain(Box([origin], [origin + 1]))
    study.observe(origin + np.array([0.1, 0.3, 0.5, 0.9]), values)
    for use in (jbo.recommend, jbo.surrogate, jbo.result, jbo.ask):
        with pytest.raises(ValueError, match=r"beyond float32 precision.*enable_x64"):
            use(study.state)
    with jax.enable_x64(True):
        assert jbo.result(study.state).x[0] == study.result().x[0] == origin + 0.3


def test_a_converged_study_still_fits_float32():
    study = plain(Box([0], [1]))
    x = np.r_[np.linspace(0, 1, 10), 0.3 + 1e-6 * np.arange(40)]
    study.observe(x, 100 + (x - 0.3) ** 2)
    assert jbo.result(study.state).x[0] == pytest.approx(0.3, abs=1e-4)


def test_a_hypervolume_keeps_float64():
    study = plain(Box([0], [1]), num_objectives=2)
    study.observe([0.1, 0.2], 1e9 + np.array([[1, 2], [2, 1]]))
    assert study.result().hypervolume([1e9 + 3] * 2) == 3


@pytest.mark.parametrize("seed", [0, 1])
def test_another_studys_trial_is_refused(tmp_path, seed):
    study = plain(checkpoint=tmp_path / "study")
    own, foreign = study.ask(), plain(seed=seed).ask()
    for call in (study.cancel, lambda trial: study.tell(trial, 1.0)):
        with pytest.raises(ValueError, match="another study"):
            call(foreign)
    own.x.pop("rate")
    resumed = plain(checkpoint=tmp_path / "study")
    resumed.tell(pickle.loads(pickle.dumps(own)), 2.0)
    assert resumed.result().value == 2


class Model:
    def __repr__(self):
        return "Model()"


def test_labels_that_print_alike_stay_with_their_own_study():
    for label in (Model(), Model()):
        space = {"model": Categorical([label])}
        found = plain(space).optimize(lambda x, label=label: x["model"] is not label, budget=1)
        assert found.value == 0
        histories = found.history, jbo.result(found.state).history
        labels = found.x["model"], *(history.to_pandas().model[0] for history in histories)
        assert all(held is label for held in labels)


def test_threads_share_the_work():
    study, together, seen = plain(), threading.Barrier(4, timeout=60), []

    def fn(x):
        seen.append(x["rate"])
        together.wait()
        return loss(x)

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: study.optimize(fn, budget=12), range(4)))
    assert len(seen) == len(set(seen)) == 12
    assert all(found.history.status.tolist() == [jbo.Status.DONE] * 12 for found in results)


@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copy_goes_on_alike_and_leaves_the_file_alone(tmp_path, copied):
    study = plain(checkpoint=tmp_path / "study")
    study.tell(study.ask(), 1 + 1e-12)
    pending, twin = study.ask(), copied(study)
    before = (tmp_path / "study").read_bytes()
    twin.tell(pending, 5.0)
    assert twin.result().value == 1 + 1e-12
    asked = twin.ask()
    assert (tmp_path / "study").read_bytes() == before
    assert [trial.id for trial in study.pending] == [1]
    assert study.ask().x == asked.x


def test_huge_integers_work_or_state_the_limit():
    study = plain({"n": Integer(0, 2**63 - 1), "size": Discrete([1, 10**30])})
    study.observe({"n": 2**63 - 2, "size": 10**30}, 0.0)
    assert study.result().x == {"n": 2**63 - 2, "size": 10**30}
    assert 0 < study.ask().x["n"] < 2**63
    for upper in (10**30, 10**400):
        with pytest.raises(ValueError, match=r"under 2\*\*63: use Real"):
            plain({"n": Integer(1, upper)})
    with pytest.raises(ValueError, match="over the limit"):
        Discrete([1, 10**400])


def test_progress_is_a_flag():
    with pytest.raises(TypeError, match="progress must be"):
        plain().optimize(loss, budget=1, progress=print)
    with pytest.raises(TypeError, match="progress must be"):
        jbo.sweep(abs, range(2), progress=print)


@pytest.mark.parametrize("strategy", [None, jbo.RandomSearch()], ids=["design", "random"])
def test_observed_points_of_the_same_seed_are_not_asked_again(strategy):
    old, new = (jbo.Study(Box([0], [1]), strategy=strategy) for _ in range(2))
    known = np.array([old.ask().x for _ in range(8)])[4:].round(3)
    new.observe(known, np.arange(4))
    assert pdist(np.r_[known, [new.ask().x for _ in range(4)]]).min() > 1e-3
