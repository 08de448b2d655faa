"""Reports, generators and early stopping."""

import copy
import math
import subprocess
import sys
import threading

import numpy as np
import pytest

import jbo
from jbo.spaces import Categorical, Fidelity, Real

SPACE = {"rate": Real(0, 1), "epoch": Fidelity(1, 9)}


def study_of(space=SPACE, **settings):
    return jbo.Study(space, **{"strategy": jbo.RandomSearch()} | settings)


def run(study, losses):
    """Report until told to stop, and give the level reached."""
    trial = study.ask()
    return next(n for n, loss in enumerate(losses, 1) if not study.report(trial, n, loss))


def train(x):
    for epoch in range(1, x["epoch"] + 1):
        yield (x["rate"] - 0.3) ** 2 + 1 / epoch


@pytest.mark.parametrize("sign", [1, -1])
def test_trials_stop_as_a_plain_reading_of_the_rule_says(sign):
    rng = np.random.default_rng(0)
    curves = rng.normal(size=(60, 1)) + rng.normal(size=(60, 9)) + 3 / np.arange(1, 10)
    study, reached = study_of(maximize=sign < 0), []
    for curve in curves:
        expected = 9
        for rung, spared in [(3, 16), (1, 4)]:
            rivals = [c[:rung].min() for c, n in zip(curves, reached, strict=False) if n >= rung]
            if len(reached) % spared and np.mean(np.array(rivals) < curve[:rung].min()) >= 0.2:
                expected = rung
        reached.append(run(study, sign * curve))
        assert reached[-1] == expected
    found, whole = study.result(), np.array(reached) == 9
    assert set(reached) == {1, 3, 9}
    assert found.history.x["epoch"].tolist() == found.history.cost.tolist() == reached
    assert (found.history.status == jbo.Status.DONE).all()
    assert (found.value, found.x["epoch"]) == (sign * curves[whole, -1].min(), 9)
    kept = np.concatenate([curve[:n] for curve, n in zip(curves, reached, strict=True)])
    np.testing.assert_array_equal(found.history.curves["value"], sign * kept)


def test_on_a_plateau_one_trial_in_five_goes_on():
    study = study_of()
    assert [run(study, [1.0, *[-k] * 8]) for k in range(11)] == [9, 1, 1, 1, 1] * 2 + [9]


@pytest.mark.slow
def test_a_setting_that_keeps_coming_up_does_not_block_the_rest():
    study = study_of()
    for first in [0.0] * 10 + [2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]:
        run(study, [first] * 9)
    assert run(study, [1.0, *[-1.0] * 8]) == 9


def test_the_default_finds_the_optimum_in_exactly_its_cost_budget_and_closes_each_generator():
    open_, closed = [], []

    def guarded(x):
        open_.append(x)
        try:
            yield from train(x)
        finally:
            closed.append(x)

    study = jbo.Study(SPACE)
    found = study.optimize(guarded, cost_budget=150)
    assert found.history.cost.sum() == len(found.history.curves["level"]) == 150
    assert open_ == closed
    assert len(closed) > 30
    assert {x["epoch"] for x in closed} == {9}
    assert found.x == {"rate": pytest.approx(0.3, abs=0.02), "epoch": 9}
    assert study.recommend() == {"rate": pytest.approx(0.3, abs=0.03), "epoch": 9}
    assert len(study.optimize(guarded, cost_budget=150).history.id) == len(closed)


@pytest.mark.parametrize("bad", [math.nan, math.inf, ZeroDivisionError])
def test_a_run_that_diverges_fails_from_that_level_on(bad):
    def diverging(x):
        yield from [3.0, 2.0, 1.0]
        yield bad if isinstance(bad, float) else 1 / 0

    study = study_of()
    history = study.optimize(diverging, budget=1, catch=ZeroDivisionError).history
    assert (history.status[0], history.x["epoch"][0], history.cost[0]) == (jbo.Status.FAILED, 4, 4)
    assert history.curves["value"][:3].tolist() == [3, 2, 1]
    assert not study.report(0, 5, 0.0)
    assert not study.result().found
    assert run(study, [4.0] * 9) == 1  # its sound levels still count


def test_a_trial_may_be_told_again_or_run_on_or_ended_by_tell():
    study = study_of()
    assert (run(study, [1.0] * 9), run(study, [2.0] * 9)) == (9, 1)
    study.tell(1, jbo.Outcome(2.0, aux={"note": "slow"}))
    with pytest.raises(ValueError, match="already done"):
        study.tell(1, 2.5)
    with pytest.raises(ValueError, match="already done"):
        study.report(1, 1, 2.5)
    assert not study.report(1, 2, 1.5)
    for reported, told in [(0.5, 0.5), (0.25, 0.125)]:
        trial = study.ask()
        assert study.report(trial, 2, reported)
        study.tell(trial, told)
    history = study.result().history
    assert history.x["epoch"].tolist() == history.cost.tolist() == [9, 2, 2, 9]
    assert history.value.tolist() == [1, 1.5, 0.5, 0.125]
    assert history.aux["note"][1] == "slow"


def test_a_generator_may_end_early_and_tell_its_own_costs():
    study = study_of()
    found = study.optimize(lambda x: (jbo.Outcome(-n, cost=0.5) for n in range(4)), budget=1)
    assert (found.x["epoch"], found.value, found.history.cost[0]) == (4, -3, 2)


def test_a_corrected_or_infeasible_trial_is_no_rival():
    study = study_of(num_constraints=1)
    assert run(study, [jbo.Outcome(0.0, constraints=1.0)] * 9) == 9
    assert run(study, [jbo.Outcome(1.0, constraints=-1.0)] * 9) == 9
    study.correct(1, 5.0)
    assert run(study, [jbo.Outcome(2.0, constraints=-1.0)] * 9) == 9
    assert run(study, [jbo.Outcome(3.0, constraints=-1.0)] * 9) == 1
    assert study.result().value == 2


def test_real_levels_are_judged_at_the_first_report_past_a_rung():
    study = study_of({"rate": Real(0, 1), "share": Fidelity(0.0, 1.0)})
    first, second = study.ask_batch(2, fixed={"share": 1.0})
    assert study.report(first, 0.2, 1.0)
    assert study.report(second, 0.01, 2.0)
    assert study.result().history.cost.tolist() == [0.2, 0.01]
    assert not study.report(second, 0.15, 2.0)
    with pytest.raises(ValueError, match="integer levels"):
        study.optimize(train_once, budget=2)


def train_once(x):
    yield 1.0


def test_a_finite_space_tries_each_setting_once():
    study = study_of({"kind": Categorical(list("abcd")), "epoch": Fidelity(1, 9)})
    with pytest.warns(UserWarning, match="exhausted"):
        found = study.optimize(lambda x: (ord(x["kind"]) - n for n in range(9)), cost_budget=99)
    assert sorted(found.history.x["kind"]) == list("abcd")
    assert found.x == {"kind": "a", "epoch": 9}


def test_threads_share_a_cost_budget():
    study = study_of()
    threads = [
        threading.Thread(target=study.optimize, args=(train,), kwargs={"cost_budget": 100})
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert 100 <= study.result().history.cost.sum() <= 102
    assert not study.pending


_KILLED = """
import os, sys, jbo
def train(x):
    yield from (5.0, 4.0, 3.0, 2.0)
    os._exit(1)
space = {"rate": jbo.spaces.Real(0, 1), "epoch": jbo.spaces.Fidelity(1, 9)}
study = jbo.Study(space, strategy=jbo.RandomSearch(), checkpoint=sys.argv[1])
study.optimize(train, budget=1)
"""


@pytest.mark.slow
def test_no_reported_level_is_lost_in_a_crash(tmp_path):
    path = tmp_path / "study.npz"
    assert subprocess.run([sys.executable, "-c", _KILLED, path], check=False).returncode == 1
    study = study_of(checkpoint=path)
    for same in (study, copy.deepcopy(study)):
        assert same.result().history.curves["value"].tolist() == [5, 4, 3, 2]
        assert [trial.id for trial in same.pending] == [0]
    found = study.optimize(train, budget=1)  # a generator can only start again
    assert found.history.curves["cost"].tolist() == [2] * 4 + [1] * 5
    reopened = study_of(checkpoint=path).result().history
    assert (reopened.cost.tolist(), reopened.value.tolist()) == ([13], [found.value])


def test_a_run_that_is_started_again_and_cut_short_keeps_its_later_reports():
    study = study_of()
    trial = study.ask(fixed={"epoch": 9})
    assert all(study.report(trial, level, 10.0 - level) for level in range(1, 6))
    found = study.optimize(lambda x: (loss for loss in [9.5, 8.5]), budget=1)
    assert found.history.curves["value"].tolist() == [9.5, 8.5, 7, 6, 5]
    assert repr(study) == "Study(1 done, best 5 at epoch 5)"


def test_a_loop_that_is_started_again_may_end_sooner_by_telling_its_last_report():
    study = study_of()
    trial = study.ask(fixed={"epoch": 9})
    for level, loss in [(1, 9.0), (2, 8.0), (3, 7.0), (1, 9.5), (2, 8.5)]:
        assert study.report(trial, level, loss)
    study.tell(trial, 8.5)
    assert study.result().history.cost.tolist() == [5]
    assert repr(study) == "Study(1 done, best 7 at epoch 3)"


def test_with_fewer_levels_each_curve_ends_at_the_new_upper_one():
    study = study_of()
    assert [run(study, np.arange(9.0, 0, -1)), run(study, [20.0])] == [9, 1]
    for upper in (6, 9):
        study.change(SPACE | {"epoch": Fidelity(1, upper)})
        history = study.result().history
        assert (history.x["epoch"].tolist(), history.outside) == ([upper, 1], None)
        assert (history.value.tolist(), history.cost.tolist()) == ([10 - upper, 20], [9, 1])


def test_a_study_goes_on_with_more_levels():
    study = study_of()
    run(study, [1.0] * 9)
    study.change(SPACE | {"epoch": Fidelity(1, 12)})
    found = study.optimize(train, budget=2)
    assert found.history.cost[0] == 9
    assert study.ask().x["epoch"] == 12


@pytest.mark.parametrize(
    ("level", "outcome", "message"),
    [
        (0, 1.0, "level must be a value of 'epoch'"),
        (10, 1.0, "level must be"),
        (1.5, 1.0, "level must be"),
        (math.nan, 1.0, "level must be"),
        (1, [1.0, 2.0], "value"),
        (1, jbo.Outcome(1.0, cost=-1), "cost must be finite"),
        (1, jbo.Outcome(1.0, noise_variance=-1), "noise_variance must be"),
    ],
)
def test_a_bad_report_is_refused_and_changes_nothing(level, outcome, message):
    study = study_of()
    with pytest.raises(ValueError, match=message):
        study.report(study.ask(), level, outcome)
    assert study.result().history.curves is None
    assert len(study.pending) == 1


def test_what_cannot_have_a_curve_says_why():
    plain = study_of({"rate": Real(0, 1)})
    with pytest.raises(ValueError, match="report needs a Fidelity"):
        plain.report(plain.ask(), 1, 1.0)
    with pytest.raises(ValueError, match="generator needs a Fidelity"):
        plain.optimize(train_once, budget=1)
    with pytest.raises(ValueError, match="yielded nothing"):
        study_of().optimize(lambda x: (n for n in ()), budget=1)


def test_several_objectives_stop_a_run_that_many_dominate():
    study = study_of(objectives={"loss": "min", "speed": "max"})

    def goes_on(loss, speed):
        trial = study.ask()
        if answer := study.report(trial, 1, {"speed": speed, "loss": loss}):
            study.tell(trial, {"speed": speed, "loss": loss})
        return answer

    assert all(goes_on(n, n) for n in range(5))  # each is on the front
    assert [goes_on(3.5, 1), goes_on(9, 9), goes_on(2.5, np.nan)] == [False, True, False]
    assert study.trials[5].value == {"loss": 3.5, "speed": 1}
    found = study.result()
    assert found.history.curves["value"].shape == (8, 2)
    lines = jbo.plot.curves(found, objective="speed").lines
    assert [line.get_ydata()[0] for line in lines] == [0, 1, 2, 3, 4, 1, 9]
