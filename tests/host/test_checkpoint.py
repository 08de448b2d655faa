import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jbo
from jbo.spaces import Box, Categorical, Integer, Real

SPACE = {"rate": Real(1e-3, 1, log=True), "depth": Integer(1, 8), "kind": Categorical(["a", "b"])}
SAMPLES = Path(__file__).parent / "samples"
SCRIPT = """
import os, sys, jbo
study = jbo.Study(jbo.spaces.Box([0], [1]), checkpoint=sys.argv[1])
def fn(x):
    if len(study.result().history.id) == 13:
        os.fsync = lambda file: os.kill(os.getpid(), 9)  # in the middle of the next save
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
    assert not list(tmp_path.glob("*.tmp"))

    other = subprocess.run([sys.executable, "-c", SCRIPT, path], capture_output=True, text=True)
    assert "in use by another process" in other.stderr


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


def test_the_newest_study_in_a_process_takes_over(tmp_path):
    old = jbo.Study(SPACE, checkpoint=tmp_path / "study")
    old.tell(old.ask(), jbo.Outcome(1.0, aux={"seconds": 3}))
    for settings, message in [({"seed": 1}, "seed"), ({"maximize": True}, "maximize")]:
        with pytest.raises(ValueError, match=message):
            jbo.Study(SPACE, checkpoint=tmp_path / "study", **settings)
    old.ask()
    new = jbo.Study(dict(reversed(SPACE.items())), checkpoint=tmp_path / "study")
    assert (new.result().history.aux["seconds"][0], len(new.pending)) == (3, 1)
    with pytest.raises(RuntimeError, match="taken over"):
        old.ask()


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
    np.savez(path, manifest=json.dumps({"format": "jbo state", "version": 2}))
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
    again = jbo.observe(fresh(Box([0, 0], [1, 2])), state.table.x[0], 0.0)
    assert again.table.code[0] == state.table.code[0]
