"""A study that is mended, steered and changed. test_against_a_list.py has them in any order."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest

import jbo
from jbo.spaces import Box, Categorical, Constrained, Discrete, Real, mixture
from tests.components import Hop

RANDOM = jbo.RandomSearch()
SPACE = {
    "t": Real(0, 1),
    "base": Categorical(["KOH", "NaOH", "LiOH"]),
    "hours": Discrete([1, 2, 8]),
}
POINT = {"t": 0.5, "base": "KOH", "hours": 2}


@pytest.mark.slow
def test_old_results_outside_the_space_teach_and_are_never_the_best():
    space = {"t": Discrete([0, 10, 20, 30]), "base": SPACE["base"], "x": Real(0, 1)}
    rng, study = np.random.default_rng(0), jbo.Study(space)
    old = pd.DataFrame({"t": rng.uniform(-5, 40, 40), "x": rng.uniform(-1, 2, 40), "base": "KOH"})
    old.loc[0, "base"] = "CsOH"
    values = ((old.t - 21) / 20) ** 2 + (old.x - 1.3) ** 2
    with pytest.raises(ValueError, match="CsOH"):
        study.observe(old, values)
    study.observe(old, values, allow_outside=True)
    assert not study.result().found
    pd.testing.assert_frame_equal(study.result().history.to_pandas()[list(old)], old)

    trial = study.ask(fixed={"base": "KOH"})
    assert trial.x["x"] > 0.9
    assert study.recommend({"base": "KOH"}) == {"t": 20, "base": "KOH", "x": 1.0}
    study.tell(trial, 5.0)
    assert (study.result().value, study.result().x, study.recommend()) == (5.0, trial.x, trial.x)
    for blank in (np.nan, np.inf):
        with pytest.raises(ValueError, match=r"x\['x'\] is"):
            study.observe(trial.x | {"x": blank}, 0.0, allow_outside=True)


def test_a_state_keeps_its_outside_rows(tmp_path):
    like = jbo.init({"n": Discrete([1, 2])}, key=jax.random.key(0), capacity=4, strategy=RANDOM)
    state = jbo.observe(like, {"n": [1.5, 2]}, [0.0, 1.0], allow_outside=True)
    jbo.save(tmp_path / "state", jbo.resize(state, 5))
    state, trials = jbo.ask(jbo.load(tmp_path / "state", like=like), 2)
    assert (trials.id.tolist(), trials.x["n"][0]) == ([2, -1], 1)
    assert (jbo.result(state).value, jbo.result(state).history.x["n"][0]) == (1, 1.5)


def test_a_corrected_study_goes_on_as_if_it_had_been_right():
    x = np.linspace(0, 1, 12)
    studies = [jbo.Study(Box(0, 1)) for _ in range(2)]
    for study, typed in zip(studies, (0.49, -49.0), strict=True):
        study.observe(x, np.r_[typed, (x[1:] - 0.7) ** 2])
        study.cancel(study.ask())
        study.correct(0, 0.49)
    np.testing.assert_array_equal(*(study.ask().x for study in studies))


def test_notes_are_kept_beside_numbers(tmp_path):
    study = jbo.Study(SPACE, strategy=RANDOM, checkpoint=tmp_path / "study")
    study.tell(study.ask(), jbo.Outcome(1.0, aux={"note": "spilt $5 ☕", "seconds": 3}))
    sheet = pd.DataFrame([POINT] * 3).assign(note=["12", None, 7.5])
    study.observe(sheet, jbo.Outcome([2, 3, 4], aux={"note": sheet.note}))
    study.correct(0, 1.5)
    study.correct(1, jbo.Outcome(2.0, aux={"seconds": 1}))
    table = jbo.Study(SPACE, strategy=RANDOM, checkpoint=tmp_path / "study").result().history
    assert table.aux["note"].tolist() == ["spilt $5 ☕", "12", None, 7.5]
    np.testing.assert_array_equal(table.to_pandas()["aux.seconds"], [3, 1, np.nan, np.nan])


def test_what_is_ruled_out_is_never_proposed():
    study = jbo.Study(Box(0, 1))
    study.exclude([1.0])
    found = study.optimize(lambda x: -x[0], budget=16)
    assert 0.99 < found.history.x.max() < 0.998
    study.enqueue([0.3001])
    study.exclude([0.3])
    assert study.ask().x != 0.3001
    with pytest.raises(ValueError, match="ruled out"):
        study.enqueue([0.999])


def test_the_queue_waits_for_its_context():
    study = jbo.Study(SPACE, strategy=RANDOM)
    study.enqueue(pd.Series(POINT | {"yield": 3}))
    assert study.ask(fixed={"base": "LiOH"}).x["base"] == "LiOH"
    assert pickle.loads(pickle.dumps(study)).ask().x == study.ask(fixed={"t": 0.5}).x == POINT


def test_parameters_come_and_go_and_lose_nothing(tmp_path):
    def opened(space, strategy=RANDOM):
        return jbo.Study(space, strategy=strategy, checkpoint=tmp_path / "study")

    study = opened(SPACE)
    trial, before = study.ask(), study.optimize(lambda x: x["t"], budget=6).history.to_pandas()
    waiting = study.ask()
    study.change(smaller := {"t": SPACE["t"]})
    with pytest.raises(ValueError, match=r"does not match.*study\.change"):
        opened(SPACE)
    study = opened(smaller)
    assert study.result().history.to_pandas()["former.base"][:6].tolist() == before.base.tolist()
    with pytest.warns(UserWarning, match=r"'stir' = 200\.0"):
        study.change(larger := SPACE | {"stir": Real(100, 300), "p": Real(1, 9)}, earlier={"p": 1})
    opened(larger).change(strategy=jbo.TrustRegion(), earlier=pd.Series({"stir": 150}))
    study = opened(larger, jbo.TrustRegion())
    after = study.result().history.to_pandas()
    pd.testing.assert_frame_equal(after[list(before)][:6], before)
    assert set(after.p) == {1}
    study.tell(waiting, 3.0)
    study.correct(trial, -1.0)
    assert study.result().x == trial.x | {"stir": 150, "p": 1}


def test_a_correction_keeps_what_it_leaves_out():
    study = jbo.Study(Box([0, 0], [1, 1]), strategy=RANDOM, num_constraints=1)
    told = {"constraints": [-2], "noise_variance": 0.1, "gradient": [3, np.nan]}
    study.observe([0.5, 0.5], jbo.Outcome(1.0, **told))
    study.correct(0, 2.0, x={1: 0.25})
    history = study.result().history
    for name, expected in (told | {"value": 2, "x": [0.5, 0.25]}).items():
        np.testing.assert_array_equal(getattr(history, name)[0], expected)


@pytest.mark.slow
def test_a_study_resumes_under_an_edited_constraint(tmp_path):
    def opened(limit):
        space = Constrained({"t": Real(0, 1)}, lambda x: x["t"] - limit)
        return jbo.Study(space, strategy=RANDOM, checkpoint=tmp_path / "study")

    study = opened(0.9)
    study.observe({"t": [0.0, 0.1, 0.8]}, [3, 2, 1])
    study.enqueue({"t": 0.7})
    with pytest.warns(UserWarning, match="leave the queue"):
        study = opened(0.2)
    assert study.result().value == 2
    with pytest.warns(UserWarning, match="every result lies outside"):
        study.change({"t": Real(0.2, 0.5, log=True)})
    assert 0.2 <= study.ask().x["t"] <= 0.5


def test_a_new_ingredient_was_in_no_earlier_mixture():
    study = jbo.Study(mixture(["a", "b"]), strategy=RANDOM)
    study.observe({"a": 0.25, "b": 0.75}, jbo.Outcome(1.0, gradient={"b": 2.0}))
    study.change(mixture(["0", "a", "b"]))
    assert study.result().x == {"0": 0, "a": 0.25, "b": 0.75}
    assert study.result().history.gradient["b"] == 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda study: study.tell(1, 1.0, x={"u": 0.5}), "x has 'u'"),
        (lambda study: study.tell(1, 1.0, x={"hours": 3}), r"x\['hours'\] is 3.*allow_outside"),
        (lambda study: study.tell(1, [1.0, 2.0], x={"hours": 1}), "value must have shape"),
        (lambda study: study.tell(0, 1.0), "use correct"),
        (lambda study: study.correct(1, 1.0), "not finished: it is still pending"),
        (lambda study: study.correct(0, None, x=POINT), "None withdraws"),
        (lambda study: study.enqueue({"t": 0.5}), r"lacks the columns \['base', 'hours'\]"),
        (lambda study: study.enqueue(POINT | {"t": 2}), r"x\['t'\] is 2"),
        (lambda study: study.exclude({"base": "CsOH"}), r"x\['base'\] is 'CsOH'"),
        (lambda study: study.exclude({}), "every point"),
        (lambda study: study.change(SPACE | {"base": Real(0, 1)}), r"x\['base'\] must be real"),
        (lambda study: study.change(SPACE, earlier={"p": 1}), "earlier has 'p'"),
        (lambda study: study.tell(1, jbo.Outcome(1.0, aux=[1, 2])), "aux must be a dict in every"),
        (
            lambda study: study.tell(1, jbo.Outcome(1.0, aux={"n": [1, 2]})),
            r"'n'\] must have shape \(\)",
        ),
        (lambda study: study.tell(1, jbo.Outcome(1.0, cost=-1)), "cost must be finite"),
        (lambda study: study.tell(1, 1.0, x=[0.5]), "x must be a dict"),
        (lambda study: study.optimize(len), "needs a budget, a timeout or a callback"),
        (lambda study: study.optimize(len, timeout=-1), "timeout must be"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(tmp_path, call, cause):
    study = jbo.Study(SPACE, strategy=RANDOM, checkpoint=tmp_path / "study")
    study.observe(POINT, jbo.Outcome(1.0, aux={"n": 1}))
    study.ask()
    saved, table = (tmp_path / "study").read_bytes(), study.result().history.to_pandas()
    with pytest.raises((ValueError, TypeError), match=cause):
        call(study)
    assert (tmp_path / "study").read_bytes() == saved
    pd.testing.assert_frame_equal(study.result().history.to_pandas(), table)


def test_a_timeout_or_a_callback_stops(monkeypatch):
    study, seen = jbo.Study(SPACE, strategy=RANDOM), []

    def third(study, trial):
        seen.append(study.result().history.status[trial.id])
        return trial.id == 2

    study.optimize(lambda x: 0.0, callback=third)
    assert seen == [jbo.Status.DONE] * 3

    class Clock:  # each trial takes a minute
        def monotonic():
            return 60.0 * len(seen)

    monkeypatch.setattr(jbo.host._budgets, "time", Clock)
    study.optimize(lambda x: seen.append(x) or 0.0, budget=99, timeout=150)
    assert repr(study) == "Study(6 done, best 0)"


def test_another_strategy_takes_over_with_every_trial(tmp_path):
    study = jbo.Study(Box(0, 1), strategy=RANDOM, checkpoint=tmp_path / "study")
    study.observe([0.25, 0.75], [2, 1])
    study.change(strategy=Hop())
    reopened = jbo.Study(Box(0, 1), strategy=Hop(), checkpoint=tmp_path / "study")
    assert reopened.result().history.cost.tolist() == [1, 1]
    assert reopened.state.memory == pytest.approx(0.3)
    assert reopened.ask().id == 2
