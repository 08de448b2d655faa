import errno
import gc
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import jax
import numpy as np
import pytest

import jbo
from jbo.spaces import Box, Categorical, Integer, Real
from tests.components import Hop

SPACE = {"rate": Real(1e-3, 1, log=True), "depth": Integer(1, 8), "kind": Categorical(["a", "b"])}
SAMPLES = Path(__file__).parent / "samples"
SCRIPT = """
import os, sys, jbo
study = jbo.Study(jbo.spaces.Box([0], [1]), checkpoint=sys.argv[1])
def fn(x):
    if len(study.result().history.id) == 13:
        os.kill(os.getpid(), 9)
    return (x[0] - 0.3) ** 2
study.optimize(fn, budget=20)
"""


def fresh(space=SPACE, seed=0, capacity=8, **settings):
    return jbo.init(space, key=jax.random.key(seed), capacity=capacity, **settings)


@pytest.fixture
def saved(tmp_path):
    state = jbo.observe(
        fresh(), {"rate": [0.1, 1], "depth": [2, 3], "kind": ["b", "a"]}, [1, np.nan]
    )
    jbo.save(tmp_path / "state", state)
    return tmp_path / "state"


@pytest.mark.slow
def test_a_killed_study_goes_on_as_an_unbroken_one(tmp_path):
    def fn(x):
        return (x[0] - 0.3) ** 2

    path = tmp_path / "study.npz"
    jbo.Study(Box([0], [1]), checkpoint=path).optimize(fn, budget=3)
    assert subprocess.run([sys.executable, "-c", SCRIPT, path]).returncode == -signal.SIGKILL
    study = jbo.Study(Box([0], [1]), checkpoint=path)
    assert [trial.id for trial in study.pending] == [12]
    resumed, unbroken = (
        s.optimize(fn, budget=20).history for s in (study, jbo.Study(Box([0], [1])))
    )
    np.testing.assert_array_equal(resumed.x, unbroken.x)


def test_a_stack_of_states_comes_back_whole(tmp_path):
    def start(seed):
        state = fresh(
            Box([0.1], [0.7]),
            seed,
            strategy=jbo.BayesOpt(acquisition=jbo.acquisitions.UCB(beta=seed)),
        )
        return jbo.observe(state, [0.5], seed)

    states = jax.vmap(start)(np.arange(3))
    jbo.save(tmp_path / "states", states)
    loaded = jbo.load(tmp_path / "states", like=start(9))
    assert (loaded.keys == states.keys).all()
    jax.tree.map(np.testing.assert_array_equal, *(s.replace(keys=None) for s in (loaded, states)))


def test_studies_on_one_file_are_one_study(tmp_path):
    old = jbo.Study(SPACE, checkpoint=tmp_path / "study")
    old.tell(old.ask(), jbo.Outcome(1.0, aux={"seconds": 3}))
    for settings, message in [({"seed": 1}, "seed, 0"), ({"maximize": True}, "maximize")]:
        with pytest.raises(ValueError, match=message):
            jbo.Study(SPACE, checkpoint=tmp_path / "study", **settings)
    old.ask()
    new = jbo.Study(dict(reversed(SPACE.items())), checkpoint=tmp_path / "study")
    assert (new.result().history.aux["seconds"][0], len(new.pending)) == (3, 1)
    assert [old.ask().id, new.ask().id, old.ask().id] == [2, 3, 4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"space": SPACE | {"rate": Real(1e-3, 2, log=True)}}, "rate/upper"),
        ({"space": SPACE | {"rate": Real(1e-3, 1)}}, "rate/log"),
        ({"space": SPACE | {"kind": Categorical(["b", "a"])}}, "kind/labels"),
        ({"space": SPACE | {"more": Integer(0, 1)}}, "more"),
        ({"space": Box([0], [1])}, "Box"),
        ({"strategy": jbo.RandomSearch()}, "RandomSearch"),
        ({"strategy": jbo.BayesOpt(num_initial=3)}, "num_initial"),
        ({"num_constraints": 1}, "constraints"),
        ({"aux_like": 0.0}, "aux"),
    ],
)
def test_another_experiment_is_refused(saved, settings, message):
    with pytest.raises(ValueError, match=f"does not match.*{message}"):
        jbo.load(saved, like=fresh(**settings))


def test_another_precision_is_refused(saved):
    with jax.enable_x64(True), pytest.raises(ValueError, match="precision is float32"):
        jbo.load(saved, like=fresh())


def test_a_newer_file_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "study.npz"
    np.savez(path, manifest=json.dumps({"format": "jbo state", "version": 3}))
    before = path.read_bytes()
    with pytest.raises(ValueError, match="newer jbo"):
        jbo.Study(SPACE, checkpoint=path)
    assert path.read_bytes() == before


def test_a_full_disk_keeps_the_last_checkpoint(saved, monkeypatch):
    def full(file):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        jbo.save(saved, fresh())
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_format_1_opens(tmp_path):
    study = jbo.Study(
        SPACE, num_constraints=1, checkpoint=shutil.copy(SAMPLES / "study-1.npz", tmp_path)
    )
    history = study.result().history
    assert history.status.tolist() == [2, 3, 4, 1]
    assert study.result().x == {"rate": 0.01, "depth": 3, "kind": "b"}
    assert (history.value[0], history.constraints[0, 0], history.aux["seconds"][0]) == (0.5, -1, 12)
    assert study.ask().id == 4
    found = jbo.result(jbo.load(SAMPLES / "state-1.npz", like=fresh(Box([0, 0], [1, 2]))))
    assert (found.x.tolist(), found.value, found.state.capacity) == ([0.5, 1.5], 1, 4)


def test_saved_codes_still_identify_their_points():
    state = jbo.load(SAMPLES / "state-1.npz", like=fresh(Box([0, 0], [1, 2])))
    again = jbo.observe(fresh(Box([0, 0], [1, 2])), state.rows.x[0], 0.0)
    assert again.rows.code[0] == state.rows.code[0]


def plain(path):
    return jbo.Study(SPACE, strategy=jbo.RandomSearch(), checkpoint=path)


def test_a_studys_checkpoint_is_not_saved_over(tmp_path):
    study = plain(tmp_path / "study")
    study.ask()
    with pytest.raises(ValueError, match="checkpoint of a Study"):
        jbo.save(tmp_path / "study", study.state)
    assert len(plain(tmp_path / "study").pending) == 1


def test_writers_do_not_collide(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(jbo.save, [tmp_path / "state"] * 40, [fresh()] * 40))
    assert jbo.load(tmp_path / "state", like=fresh()).capacity == 8


def test_checkpoints_in_a_read_only_folder_can_be_read(tmp_path, monkeypatch):
    def refused(*args, **options):  # permissions would not bind a test that runs as root
        raise OSError(errno.EROFS, "Read-only file system")

    def swept():
        return jbo.sweep(abs, range(4), chunk_size=2, checkpoint=tmp_path / "sweep").tolist()

    swept()
    plain(tmp_path / "study").optimize(lambda x: 0.5, budget=2)
    gc.collect()
    monkeypatch.setattr(filelock.FileLock, "acquire", refused)
    monkeypatch.setattr(os, "replace", refused)
    connect = sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda name, *a, **k: connect(re.sub("rwc?$", "ro", name), *a, **k)
    )
    study = plain(tmp_path / "study")
    assert study.optimize(len, budget=2).found
    assert (study.result().value, swept()) == (0.5, [0, 1, 2, 3])
    with pytest.raises(PermissionError, match="is read-only"):
        study.ask()
    assert not study.pending
    old = jbo.Study.open(shutil.copy(SAMPLES / "study-1.npz", tmp_path))
    with pytest.raises(PermissionError, match="is read-only"):
        old.ask()
    assert len(old.trials) == 4


def test_a_rename_waits_for_a_reader(saved, monkeypatch):
    replace, refusals = os.replace, [PermissionError("in use")] * 2

    def as_on_windows(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    jbo.save(saved, fresh())
    assert not jbo.result(jbo.load(saved, like=fresh())).found


def test_a_users_memory_is_kept_and_its_loss_is_reported(tmp_path):
    state, _ = jbo.ask(fresh(strategy=Hop()))
    jbo.save(tmp_path / "state", state)
    assert jbo.load(tmp_path / "state", like=state).memory == pytest.approx(0.27)
    edited = type("Hop", (Hop,), {"init": lambda self, context: (0.3, 0)})
    with pytest.warns(UserWarning, match="memory of Hop.*starts afresh"):
        assert jbo.load(tmp_path / "state", like=fresh(strategy=edited())).num_trials == 1
