"""Files of every format open with every trial, and go on. Release 0.1.0 wrote those of format 1."""

import json
import shutil
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jbo
from jbo.host import _contents
from jbo.rows._columns import COLUMNS
from tests.host import experiments
from tests.host.experiments import NUM_TRIALS, SAMPLES, STATES, advanced, fresh

NEWEST = 2  # of a state
each_version = pytest.mark.parametrize("version", [1, NEWEST])


def contents(path):
    """The manifest and the arrays, by NumPy alone."""
    with np.load(path) as file:
        manifest = json.loads(file["manifest"].item())
        return manifest, {a["name"]: file[str(i)] for i, a in enumerate(manifest["arrays"])}


def opened(name, version, like=None):
    path = SAMPLES / f"{name}-{version}.npz"
    assert contents(path)[0]["version"] == version
    return jbo.load(path, like=fresh(like or name, seed=9))


@pytest.mark.quick_for("trust|pool")
@each_version
@pytest.mark.parametrize("name", STATES)
def test_a_state_opens_whole_and_goes_on(name, version):
    state, (_, saved) = opened(name, version), contents(SAMPLES / f"{name}-{version}.npz")
    history = jbo.result(advanced(name, state, 3)).history
    x, count = np.asarray(history.x[: NUM_TRIALS + 3]), NUM_TRIALS + 3
    np.testing.assert_array_equal(x[:NUM_TRIALS], saved["table/x"][:NUM_TRIALS])
    assert (history.status[:count] == jbo.Status.DONE).all()
    assert len(np.unique(x, axis=0)) == count
    truth = STATES[name][0](x)
    np.testing.assert_allclose(history.value[:count], truth.value, atol=1e-6)
    if name == "front":
        np.testing.assert_allclose(history.constraints[:count], truth.constraints, atol=1e-6)
        np.testing.assert_allclose(history.noise_variance[:count], 1e-4)
    if name == "pool":
        np.testing.assert_allclose(experiments.ROWS[history.index[:count]], x)
    if name in ("kernels", "linear"):  # the model has the old trials to go by
        assert history.value[NUM_TRIALS:count].min() < 0.01


def reach(state):
    """How far the next point is from the first, round which a flat objective keeps the region."""
    x = jbo.result(advanced("trust-region", state, 1)).history.x
    return np.abs(x[state.num_trials] - x[0]).max()


@each_version
def test_a_trust_region_keeps_its_size(version):
    assert reach(opened("trust-region", version)) == pytest.approx(0.4 / 2**6, rel=1e-3)


@each_version
def test_a_stack_opens_whole_and_goes_on(version):
    stack = opened("stack", version, like="trust-region")
    assert (jbo.result(stack).history.status == jbo.Status.DONE).sum(axis=1).tolist() == [
        14,
        15,
        16,
    ]
    for lane in range(3):
        state = jax.tree.map(lambda leaf, lane=lane: leaf[lane], stack)
        assert reach(state) == pytest.approx(0.4 / 2 ** (4 + lane), rel=1e-3)


def copied(name, version, folder):
    return shutil.copy(SAMPLES / f"{name}-{version}.{'npz' if version < 3 else 'db'}", folder)


@pytest.fixture(params=["2", "2, converted", "3"])
def sample(request, tmp_path):
    """From a study's name, and what opens it, to that study."""

    def opened(name, script):
        path = copied(name, int(request.param[0]), tmp_path)
        if "converted" in request.param:
            with pytest.raises(ValueError, match="unknown"):
                script(path).cancel(99)
            assert Path(path).read_bytes().startswith(b"SQLite")
        return script(path)

    return opened


@pytest.mark.quick_for("1-open")
@pytest.mark.parametrize("script", [experiments.study, jbo.Study.open])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_study_opens_whole_and_goes_on(tmp_path, version, script):
    path = copied("labels", version, tmp_path)
    study = script(path)
    table = study.result().history.to_pandas()
    assert table.status.tolist() == ["done"] * 12 + ["failed", "cancelled", "pending", "pending"]
    assert set(table.kind) == {"a", None, (64, 64)}
    for row in table[:12].to_dict("records"):
        assert row["value"] == pytest.approx(experiments.loss(row))
        assert (row["aux.depth"], row["aux.curve_0"]) == (row["depth"], row["rate"])
    first, _ = study.pending
    study.cancel(15)
    study = experiments.study(path)  # by now the file has today's format
    study.tell(first, 9.0)
    assert study.optimize(experiments.loss, budget=16).value <= table.value.min()
    assert Path(path).read_bytes().startswith(b"SQLite")
    pd.testing.assert_frame_equal(script(path).result().history.to_pandas()[:14], table[:14])


def test_a_steered_study_opens_whole_and_goes_on(sample):
    study = sample("steered", partial(experiments.steered, stir=jbo.spaces.Real(100, 300)))
    table = study.result().history.to_pandas()
    assert table[["t", "hours", "stir", "value", "aux.note"]].to_numpy().tolist() == [
        [0.25, 2, 200, 7, "at 0.25"],
        [0.5, 1, 200, -0.5, "at 0.5"],
        [1.5, 1, 200, -1.5, "at 1.5"],
    ]
    assert table["former.kind"].fillna("none").tolist() == ["a", "none", "a"]
    assert study.result().value == -0.5  # the better trial lies outside
    study.change(earlier={"stir": 150})  # which replaces only a guess
    assert set(study.result().history.to_pandas().stir) == {150}
    assert study.ask().x == {"t": 0.75, "hours": 2, "stir": 125}
    assert {study.ask().x["hours"] for _ in range(12)} == {1, 2}


def test_a_study_of_curves_opens_whole_and_goes_on(sample):
    study = sample("curves", experiments.trained)
    history = study.result().history
    assert history.to_pandas().status.tolist() == ["done", "done", "failed", "pending"]
    assert history.cost.tolist() == [1.5, 0.5, 1, 0.5]
    assert history.curves["trial"].tolist() == [0, 0, 0, 1, 2, 2, 3]
    assert history.curves["level"].tolist() == [1, 2, 3, 1, 1, 2, 1]
    np.testing.assert_array_equal(history.curves["value"], [3, 2, 1, 5, 2, np.nan, 1])
    assert not study.report(study.ask_batch(2)[1], 1, 4.0)
    assert not study.report(3, 3, 0.5)
    assert study.result().value == 0.5


def test_a_campaign_opens_whole_and_goes_on(tmp_path):
    study = experiments.campaign(copied("campaign", 3, tmp_path))
    with pytest.warns(UserWarning, match="1 of these 2 rows"):
        study.observe(experiments.SHEET | {"waste": [1, 4]})
    found = study.optimize(lambda x: {"yield": 0, "waste": 9, "heat": 0}, budget=4)
    assert [trial.value for trial in study.trials[:2]] == [
        {"yield": 7, "waste": 1},
        {"yield": 8, "waste": 4},
    ]
    assert (study.trials[2].error, [trial.id for trial in study.pending]) == ("OSError: spilt", [3])
    np.testing.assert_array_equal(found.history.curves["value"], [[3, 2], [np.nan] * 2])
    assert found.history.constraints[:2, 0].tolist() == [-1, -2]


@pytest.mark.slow
@pytest.mark.parametrize("script", [experiments.informed, jbo.Study.open])
def test_a_pretrained_study_opens_with_its_past_and_goes_on(sample, script):
    study = sample("informed", script)
    x = study.ask().x
    assert study.result().x["rate"] == pytest.approx(0.5) != x["rate"]
    points = [x | {"depth": depth} for depth in range(1, 9)]
    with jax.enable_x64():
        means = study.state.strategy.past(jbo.spaces.encode(experiments.NAMED, points))[0]
    assert (np.diff(means) < 0).all()
    assert x["depth"] <= 2


@pytest.mark.parametrize("name", STATES)
def test_todays_files_have_the_samples_names_and_no_private_one(tmp_path, name):
    jbo.save(tmp_path / "state", opened(name, 1))
    (manifest, arrays), (sample, kept) = map(
        contents, [tmp_path / "state", SAMPLES / f"{name}-{NEWEST}.npz"]
    )
    assert manifest["settings"].items() >= sample["settings"].items()
    assert arrays.keys() >= {key for key in kept if not key.startswith("cache/")}
    assert not any("/_" in key for key in [*arrays, *manifest["settings"]])
    modules = jbo, jbo.spaces, jbo.kernels, jbo.models, jbo.features
    public = {name for module in modules for name in module.__all__} | {"None", "True", "False"}
    assert {text for text in manifest["settings"].values() if text[0].isupper()} <= public


@pytest.mark.slow
@each_version
def test_a_new_column_and_a_new_layout_of_the_fit_lose_nothing(monkeypatch, version):
    class Age(jbo.plugins.Column):
        is_required = True

    Age.name = "age"
    monkeypatch.setitem(COLUMNS, "age", Age())
    monkeypatch.setattr(_contents, "_CACHE_REVISION", -1)
    jax.clear_caches()
    state = jbo.load(SAMPLES / f"trust-region-{version}.npz", like=fresh("trust-region"))
    monkeypatch.undo()
    jax.clear_caches()
    told = state.rows.told.copy()
    assert (told.pop("age") == Age.untold).all()
    state = state.replace(rows=state.rows.replace(told=told))
    assert reach(state) == pytest.approx(0.4 / 2**6, rel=1e-3)


@pytest.mark.parametrize("features", [jax.numpy.tanh, jbo.features.Polynomial(1)])
@each_version
def test_other_features_are_still_refused(version, features):
    strategy = experiments.linear(features).replace(num_initial=experiments.CAPACITY)
    like = jbo.init(experiments.SQUARE, key=jax.random.key(0), capacity=1, strategy=strategy)
    with pytest.raises(ValueError, match=r"does not match.*features"):
        jbo.load(SAMPLES / f"plane-{version}.npz", like=like)
