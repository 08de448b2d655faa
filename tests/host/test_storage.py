"""A study's file: shared between processes, killed, full, queried, and opened without a script."""

import copy
import functools
import gc
import os
import pickle
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jbo
from jbo.spaces import Box, Categorical, Constrained, Discrete, Fidelity, Integer, Pool, Real, Table
from tests.components import Hop
from tests.host import experiments

SPACE = {"rate": Real(1e-3, 1, log=True), "depth": Integer(1, 8), "kind": Categorical(["a", "b"])}
POINT = {"rate": 0.1, "depth": 2, "kind": "a"}


def plain(path, space=SPACE, **settings):
    return jbo.Study(space, checkpoint=path, **{"strategy": jbo.RandomSearch()} | settings)


def table_of(study):
    return study.result().history.to_pandas()


def python(code, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my study?#%41 ☕.npz"


TELLER = """
import sys, jbo
study = jbo.Study(jbo.spaces.Box([0], [1]), strategy=jbo.RandomSearch(), checkpoint=sys.argv[1])
for _ in range(int(sys.argv[2])):
    trial = study.ask()
    study.tell(trial, trial.x[0] + 1)
    print(trial.id, repr(float(trial.x[0])), flush=True)
"""


@pytest.mark.slow
def test_processes_share_a_study_and_a_kill_loses_nothing(path):
    options = {"stdout": subprocess.PIPE, "text": True}
    doomed = [python(TELLER, path, 100, **options) for _ in range(3)]
    others, lines = [python(TELLER, path, 70, **options) for _ in range(5)], []
    for number, process in enumerate(doomed):
        lines += [process.stdout.readline() for _ in range(17)]
        time.sleep(0.0007 * number)
        process.kill()
    lines += [line for process in doomed + others for line in process.communicate()[0].splitlines()]
    assert [process.returncode for process in others] == [0] * 5

    trials, told = jbo.Study.open(path).trials, [line.split() for line in lines]
    assert len({number for number, _ in told}) == len(told) > 400
    assert all(trials[int(number)].value == float(x) + 1 for number, x in told)
    assert len({trial.x[0] for trial in trials}) == len(trials) <= len(told) + len(doomed)


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("room", [0, 1], ids=["for the journal", "for the rows"])
def test_a_call_that_cannot_save_changes_nothing(path, room):
    study, long = plain(path), {"note": "n" * 20_000}
    first, second = study.ask(), study.ask()
    copy.copy(study).ask_batch(60)  # to compile, since JAX's cache is on that disk too
    calls = [
        lambda: study.tell(first, jbo.Outcome(1.0, aux=long)),
        lambda: study.observe(POINT, jbo.Outcome(3.0, aux=long)),
        lambda: study.ask_batch(60),
        *[lambda: study.cancel(second)] * (not room),
    ]
    for call in calls:
        before = table_of(study)
        with pytest.raises(OSError, match="study"), files_of_at_most(room * path.stat().st_size):
            call()
        for opened in (study, plain(path)):
            pd.testing.assert_frame_equal(table_of(opened), before)
        call()
    assert [trial.value for trial in plain(path).trials[:3]] == [1, None, 3]


def test_optimize_shows_a_result_that_it_could_not_save_and_runs_it_again(path):
    full = files_of_at_most(0)
    try:
        with pytest.raises(OSError, match=r"Trial 0 gave 0\.125"):
            plain(path).optimize(lambda x: full.__enter__() or 0.125, budget=1)
    finally:
        full.__exit__(None, None, None)
    assert plain(path).optimize(lambda x: 0.5, budget=1).history.value.tolist() == [0.5]


def test_a_change_writes_no_more_in_a_long_study(path):
    study, written = plain(path, Box([0], [1])), []
    for count in (50, 300):
        study.observe(np.random.default_rng(count).random((count, 1)), np.zeros(count))
        study.tell(study.ask(), 1.0)
        study.tell(study.ask(), 1.0)
        with closing(sqlite3.connect(path)) as file:
            last = file.execute("SELECT max(revision) FROM trials").fetchone()
            count = "SELECT count(*) FROM {} WHERE revision >= ? - 1".format
            tables = "study", "arrays", "trials"
            written.append([file.execute(count(name), last).fetchone()[0] for name in tables])
    assert written == [[0, 0, 1]] * 2


def test_a_person_can_query_it_and_the_file_is_whole_by_itself(path, tmp_path):
    name = "o'brien\"; DROP TABLE trials; --"
    space = {"rate": Real(0, 1), "who": Categorical([name, (1, 2)])}
    study = plain(path, space, objectives={"gain": "max", "loss": "min"})
    study.observe({"rate": [0.5, 0.25], "who": [name, (1, 2)], "gain": [3, 4], "loss": [1, None]})
    study.tell(study.ask(), [np.inf, -0.0])
    with closing(sqlite3.connect(shutil.copy(path, tmp_path / "copy"))) as file:
        values = ", ".join(f"json_extract(value, '$.{k}')" for k in ("gain", "loss"))
        cells = f"json_extract(x, '$.who'), {values}"
        rows = file.execute(f"SELECT status, {cells} FROM trials").fetchall()
    assert rows[:2] == [("done", name, 3, 1), ("done", '{"index":1,"label":"(1, 2)"}', 4, None)]
    pd.testing.assert_frame_equal(table_of(jbo.Study.open(tmp_path / "copy")), table_of(study))
    del study
    gc.collect()
    assert set(tmp_path.iterdir()) == {path, tmp_path / "copy"}


def test_what_is_no_study_is_refused_and_left_alone(path, tmp_path):
    with pytest.raises(FileNotFoundError):
        jbo.Study.open(path)
    with pytest.raises(IsADirectoryError):
        plain(tmp_path)
    for statement, cause in [
        ("CREATE TABLE trials (id)", "something else"),
        (f"PRAGMA application_id = {int.from_bytes(b'jbo ')}; PRAGMA user_version = 4", "newer"),
    ]:
        with closing(sqlite3.connect(path)) as file:
            file.executescript(statement)
        before = path.read_bytes()
        for opening in (plain, jbo.Study.open):
            with pytest.raises(ValueError, match=cause):
                opening(path)
        assert path.read_bytes() == before


def test_a_study_whose_file_was_replaced_says_so(path):
    old = plain(path)
    trial = old.ask()
    path.unlink()
    new = plain(path)
    with pytest.raises(FileNotFoundError, match="replaced or deleted"):
        old.tell(trial, 1.0)
    assert (new.trials, len(old.trials)) == ([], 1)


def test_load_reads_a_study(path):
    plain(path).observe(POINT, jbo.Outcome(2.5, cost=3, aux={"seconds": 4}))
    with jax.enable_x64():
        like = jbo.init(SPACE, key=jax.random.key(5), capacity=1, strategy=jbo.RandomSearch())
        state, asked = jbo.ask(jbo.load(path, like=like))
        history = jbo.result(state).history
        assert (history.value[0], history.cost[0], history.aux["seconds"][0]) == (2.5, 3, 4)
        assert asked.x["rate"][0] == pytest.approx(plain(path).ask().x["rate"])
        with pytest.raises(ValueError, match="does not match"):
            jbo.load(path, like=like.replace(strategy=Hop()))


CONVERTER = """
import os, sys, jbo
replace = os.replace
def killed(*paths):
    sys.argv[2] == "after" and replace(*paths)
    os.kill(os.getpid(), 9)
os.replace = killed
jbo.Study.open(sys.argv[1]).ask()
"""


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_during_a_conversion_loses_nothing(tmp_path, moment):
    path = Path(shutil.copy(experiments.SAMPLES / "labels-2.npz", tmp_path))
    before = table_of(waiting := experiments.study(path))
    assert python(CONVERTER, path, moment).wait() == -signal.SIGKILL
    assert path.read_bytes().startswith(b"PK" if moment == "before" else b"SQLite")
    experiments.study(path).tell(14, 1.0)
    waiting.tell(15, 2.0)
    after = table_of(jbo.Study.open(path))
    pd.testing.assert_frame_equal(after[:14], before[:14])
    assert (after.value[14:].tolist(), list(tmp_path.glob("*.tmp"))) == ([1, 2], [])


EVERY_KIND = {
    "z/y": Real(0, 1, step=0.25),
    "layer": {"w": Real(-1, 1, shape=(2,)), "more": [Integer(1, 9, log=True), (Real(0, 1),)]},
    "kind": Categorical(["a", None, (1, 2), {"b": [1.5]}, np.inf, "it's"]),
    "size": Discrete([1, 2.5], when={"kind": ["a", None]}),
    "share": Fidelity(0.1, 1.0),
} | jbo.spaces.mixture(["p", "q", "r"], max_parts=2)
SHARED = jbo.kernels.RBF(lengthscale=jbo.Learned(0.5, bounds=(0.1, 2)))
STRATEGIES = {
    "default": jbo.BayesOpt(guess={"rate": 0.5, "kind": "b"}),
    "algebra": jbo.BayesOpt(
        model=jbo.models.GaussianProcess(kernel=SHARED * jbo.kernels.Matern32() + 0.5),
        acquisition=jbo.acquisitions.UCB(beta=3),
        warp=jbo.warps.Power(),
        design=jbo.designs.Sobol(),
    ),
    "linear": experiments.linear(None),
    "features": experiments.linear(jbo.features.Polynomial(2)),
    "trust": jbo.TrustRegion(patience=2),
}


@pytest.mark.quick_for("Box|table")
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"space": EVERY_KIND}, id="every kind"),
        pytest.param({"space": Box([0, 1], [1, 3]), "maximize": True}, id="Box"),
        pytest.param({"space": Pool(pd.DataFrame([[0, 1], [2, 3], [4, 4]]))}, id="pool"),
        pytest.param({"space": Table({"z": [1, 2, 2], "a": ["x", "y", "z"]})}, id="table"),
        *(pytest.param({"strategy": one}, id=name) for name, one in STRATEGIES.items()),
    ],
)
def test_open_goes_on_as_the_script_would(path, settings):
    study = plain(path, seed=4, **settings)
    study.tell(study.ask(), 1.5)
    twin, opened = copy.copy(study), jbo.Study.open(path)
    assert repr(opened.ask()) == repr(twin.ask())
    pd.testing.assert_frame_equal(table_of(study), table_of(twin))
    with jax.enable_x64():
        assert repr(opened.state.strategy) == repr(twin.state.strategy)


class Matern52(jbo.kernels.Matern52):
    """Named like one of ours."""


def with_kernel(kernel):
    return {"strategy": jbo.BayesOpt(model=jbo.models.GaussianProcess(kernel=kernel))}


OBJECTS = Categorical([lambda: 0, lambda: 1, functools.partial(plain), np.tanh])


@pytest.mark.slow
@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "lacking"),
    [
        ({"strategy": Hop()}, "strategy"),
        (with_kernel(Matern52()), "strategy/model/kernel"),
        ({"space": Constrained(SPACE, lambda x: x["rate"] - 0.5)}, "space/constraints"),
        ({"space": {"f": OBJECTS, "t": Real(0, 1, when={"f": np.tanh})}}, "f/labels"),
    ],
    ids=["strategy", "kernel", "constraint", "labels"],
)
def test_a_study_with_code_opens_to_be_read(path, settings, lacking):
    study = plain(path, **settings)
    study.tell(study.ask(), 1.5)
    opened = jbo.Study.open(path)
    study.tell(study.ask(), 0.5)
    assert (opened.result().value, len(table_of(opened))) == (0.5, 2)
    with pytest.raises(RuntimeError, match=f"{lacking}.*pass its space and strategy"):
        opened.ask()
    assert plain(path, **settings).trials[1].x == study.trials[1].x


def test_another_opening_follows_a_change(path):
    worker, steering = plain(path), plain(path)
    trial = worker.ask()
    steering.change(SPACE | {"more": Integer(3, 3)}, earlier={"more": 3})
    steering.exclude({"kind": "a"})
    steering.enqueue(queued := POINT | {"kind": "b", "more": 3})
    worker.tell(trial, 1.0)
    assert worker.ask().x == queued != steering.ask().x
    assert {worker.ask().x["kind"] for _ in range(8)} == {"b"}
    assert steering.result().x == trial.x | {"more": 3}


COPY = """
import pickle, sys
study = pickle.load(sys.stdin.buffer)
print(len(study.trials))
study.tell(study.ask(), 2.0)
"""


@pytest.mark.slow
@pytest.mark.parametrize("has_file", [True, False])
def test_a_copy_in_another_process_shares_the_file_or_refuses(path, has_file):
    study = plain(path if has_file else None)
    study.tell(study.ask(), 1.0)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    count, error = python(COPY, **pipes).communicate(pickle.dumps(study))
    assert (int(count), b"is a copy of one in another process" in error) == (1, not has_file)
    assert [trial.value for trial in study.trials] == [1, 2][: 1 + has_file]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_copy_refuses(path):
    study = plain(path)
    if not (child := os.fork()):
        signal.alarm(20)
        try:
            study.ask()
        except RuntimeError as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(2)
    assert (os.waitpid(child, 0)[1], study.ask().id) == (0, 0)


def test_another_opening_keeps_its_code_through_a_change(path):
    def space(upper, limit):
        parameters = {"t": Real(0, upper), "f": Categorical([np.sin, np.cos])}
        return Constrained(parameters, lambda x: x["t"] - limit)

    worker, steering = (plain(path, space(1, 1.5)) for _ in range(2))
    trial = worker.ask()
    steering.change(space(2, 1.5))
    worker.tell(trial, 1.0)
    assert 1 < max(trial.x["t"] for trial in worker.ask_batch(16)) <= 1.5
    steering.change(space(2, 1.25))
    with pytest.raises(RuntimeError, match="space/constraints"):
        worker.ask()


def test_a_backup_that_is_written_over_an_open_study_is_not_spoilt(path, tmp_path):
    (study := plain(path)).ask()
    shutil.copy(path, tmp_path / "backup")
    study.ask()
    shutil.copy(tmp_path / "backup", path)
    with pytest.raises(FileNotFoundError, match="older copy"):
        study.ask()
    assert len(plain(path).trials) == 1
