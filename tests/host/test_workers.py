"""`optimize` on executors, and who may take a pending trial."""

import copy
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import jbo
from jbo import Status
from jbo.spaces import Fidelity, Real
from tests.host import objectives

SPACE = {"t": Real(0, 1)}


def plain(path=None, queue=(), space=SPACE, **settings):
    study = jbo.Study(space, strategy=jbo.RandomSearch(), checkpoint=path, **settings)
    for t in queue:
        study.enqueue({"t": t})
    return study


def processes(count):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def test_a_trial_starts_as_soon_as_any_ends():
    study, others_done, most, seen = plain(), threading.Event(), [], []

    def fn(x):
        seen.append(x["t"])
        most.append(len(study.pending))
        if x == study.trials[0].x:
            assert others_done.wait(60)
        return x["t"]

    def follow(study, trial):
        if sum(trial.status == Status.DONE for trial in study.trials) == 11:
            others_done.set()

    with ThreadPoolExecutor(8) as threads:
        found = study.optimize(fn, budget=12, callback=follow, executor=threads, workers=3)
    np.testing.assert_array_equal(found.history.value, found.history.x["t"])
    assert len(set(seen)) == len(seen) == 12
    assert 2 <= max(most) <= 3


def test_an_error_waits_for_the_trials_in_flight():
    study, together = plain(queue=[0.1, 0.2, 0.3]), threading.Barrier(3, timeout=60)

    def fn(x):
        together.wait()
        time.sleep(0 if x["t"] == 0.2 else 0.3)
        return x["t"] / (x["t"] != 0.2)

    with pytest.raises(ZeroDivisionError, match="Trial 1 is still pending"):
        study.optimize(fn, budget=3, workers=3)
    assert [trial.value for trial in study.trials] == [0.1, None, 0.3]
    assert study.optimize(objectives.identity, budget=3).history.value.tolist() == [0.1, 0.2, 0.3]


@pytest.mark.quick_for("Thread|None")
@pytest.mark.parametrize("make", [None, ThreadPoolExecutor, processes])
def test_a_failed_trial_says_why_and_a_timeout_spares_those_that_wait(tmp_path, make):
    study = plain(tmp_path / "study", [0.9, 0.25, 0.6])
    options = {"executor": make(1), "workers": 3} if make else {}
    study.optimize(objectives.picky, 3, catch=ArithmeticError, trial_timeout=0.5, **options)
    make and options["executor"].shutdown()
    errors = ["it timed out after 0.5 seconds", "ArithmeticError: 0.25 is too low", None]
    opened = jbo.Study.open(tmp_path / "study")
    assert [trial.error for trial in opened.trials] == errors
    assert [trial.status for trial in opened.trials] == [Status.FAILED] * 2 + [Status.DONE]
    assert opened.result().history.to_pandas().error[:2].tolist() == errors[:2]
    opened.correct(1, 0.25)
    assert study.trials[1].error is None


def test_a_timeout_stops_python_code():
    stopped = threading.Event()

    def fn(x):
        try:
            while True:
                time.sleep(0.001)
        finally:
            stopped.set()

    assert not plain().optimize(fn, budget=1, trial_timeout=0.05).found
    assert stopped.wait(60)


def test_a_persons_trial_and_a_live_workers_are_left_alone(tmp_path):
    person, worker, other = (plain(tmp_path / "study") for _ in range(3))
    held, seen = person.ask(), []

    def fn(x):
        other.optimize(lambda x: seen.append(x) or 1.0, callback=lambda *_: len(seen) == 2)
        return 0.0

    worker.optimize(fn, budget=3)
    assert [trial.value for trial in person.trials] == [None, 0, 1, 1]
    assert copy.copy(person).optimize(lambda x: 5.0, budget=4).history.value[held.id] == 5
    person.tell(held, 2.0)


WORKER = """
import sys, time, jbo
study = jbo.Study.open(sys.argv[1])
study.optimize(lambda x: print(flush=True) or time.sleep(600), budget=1)
"""


@pytest.mark.slow
@pytest.mark.parametrize("deaths", [1, 2])
def test_a_dead_workers_trial_is_run_again_once(tmp_path, deaths):
    study = plain(path := tmp_path / "study")
    for _ in range(deaths):
        worker = subprocess.Popen([sys.executable, "-c", WORKER, path], stdout=subprocess.PIPE)
        worker.stdout.readline()
        assert not study.optimize(objectives.identity, budget=1, timeout=0.3).found  # it is alive
        worker.kill()  # and is left unreaped
    study.optimize(objectives.identity, budget=1)
    (trial,), _ = study.trials, worker.communicate()
    assert worker.returncode == -signal.SIGKILL
    if deaths == 1:
        assert trial.value == trial.x["t"]
    else:
        assert f"died twice: process {worker.pid} ended" in trial.error


@pytest.mark.slow
def test_a_broken_pool_fails_only_the_trial_that_breaks_it(tmp_path):
    study, breaks = plain(queue=[0.5, 0.75, 0.6]), 0
    for _ in range(3):
        with processes(3) as pool:
            try:
                study.optimize(partial(objectives.fatal, tmp_path), 3, executor=pool, workers=3)
            except BrokenExecutor:
                breaks += 1
    assert [trial.value for trial in study.trials[::2]] == [0.5, 0.6]
    assert "died twice" in study.trials[1].error
    assert (breaks, (tmp_path / "runs at 0.75").read_text()) == (2, "||")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning:distributed")
def test_a_dask_cluster_outlives_its_killed_workers(tmp_path):
    import dask
    from distributed import Client

    study = plain(queue=[0.25, 0.75, 0.5])
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        Client(n_workers=2, threads_per_worker=1, **local) as client,
    ):
        fn, executor = partial(objectives.fatal, tmp_path), client.get_executor()
        study.optimize(fn, budget=3, executor=executor, workers=1)
        study.optimize(fn, budget=8, executor=executor, workers=2)
    assert [trial.id for trial in study.trials if trial.value != trial.x["t"]] == [1]
    assert "died twice: distributed.scheduler.KilledWorker" in study.trials[1].error
    assert [(tmp_path / f"runs at {t}").read_text() for t in (0.25, 0.75, 0.5)] == ["||", "||", "|"]


@pytest.mark.quick_for("Thread")
@pytest.mark.parametrize("make", [ThreadPoolExecutor, processes])
def test_a_worker_stops_a_run_where_the_study_would(make):
    space, named = SPACE | {"epoch": Fidelity(1, 9)}, {"loss": "min", "size": "min"}
    here, there = (plain(space=space, objectives=named) for _ in range(2))
    expected = here.optimize(objectives.training, cost_budget=70).history
    with make(1) as executor:
        found = there.optimize(objectives.training, cost_budget=70, executor=executor, workers=1)
    np.testing.assert_equal(found.history.curves, expected.curves)
    np.testing.assert_equal(found.history.value, expected.value)
    assert (expected.cost.sum(), set(expected.x["epoch"]) >= {1, 9}) == (70, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"executor": ThreadPoolExecutor()}, "give workers="),
        ({"executor": 4, "workers": 4}, "must be a concurrent.futures.Executor"),
        ({"workers": 0}, "workers"),
        ({"trial_timeout": 0}, "trial_timeout"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        plain().optimize(objectives.identity, budget=1, **options)


def test_a_callback_sees_the_result_and_a_cancelled_trial_is_dropped():
    study, seen = plain(queue=[0.1, 0.2]), []

    def fn(x):
        return study.cancel(0) or 9.0 if x["t"] == 0.1 else x["t"]

    study.optimize(fn, budget=1, callback=lambda _, trial: seen.append(trial.value))
    assert seen == [0.2]
