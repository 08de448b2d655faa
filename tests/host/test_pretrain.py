"""Pretraining: what it reads, what it learns, and where its strategy runs."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optuna
import pandas as pd
import pytest
from scipy import stats

import jbo
from jbo.host._on_host import on_host
from jbo.host._tasks import read_tasks
from jbo.integrations.optuna import Sampler
from jbo.plugins._past import PastKernel
from jbo.spaces import Box, Categorical, Discrete, Fidelity, Integer, Pool, Real
from jbo.spaces._constructors import as_space

KEY, SQUARE, BEST = jax.random.key(0), Box([0, 0], [1, 1]), np.array([0.85, 0.2])
NAMED = {
    "kind": Categorical(["a", "b", "c"]),
    "rate": Real(1e-4, 1, log=True),
    "width": Discrete([16, 32, 48], when={"kind": ["b", "c"]}),
}


def bowl(x, centre=BEST):
    return ((x - centre) ** 2).sum(axis=-1)


def loss(x):
    return (
        (np.log10(x["rate"]) + 3) ** 2 + 3 * (x["kind"] != "c") + abs(x.get("width", 0) - 48) / 16
    )


@pytest.fixture(scope="module")
def on_square():
    random, tasks = np.random.default_rng(0), []
    for scale, lower, upper in [(1e-6, 0, 1), (1e6, -0.5, 1.5), (1, [0.5, 0], [1, 0.5])]:
        x = random.uniform(lower, upper, (40, 2))
        values = scale * bowl(x, BEST + random.normal(0, 0.02, 2))
        tasks.append((x, np.where(x[:, 1] > 0.9, np.nan, values)))
    return jbo.pretrain(SQUARE, tasks, key=KEY)


@pytest.fixture(scope="module")
def on_named():
    (earlier := jbo.Study(NAMED, strategy=jbo.RandomSearch())).optimize(loss, 60)
    return jbo.pretrain(NAMED, [earlier], key=KEY)


def read(space, *tasks, maximize=False):
    with on_host():
        return read_tasks(as_space(space), list(tasks), maximize)


def test_values_become_normal_scores_with_failures_last():
    (task,) = read(Box([0], [10]), ([1, 2, 3, 4, 25], [5, None, 1e30, 5, -np.inf]))
    np.testing.assert_allclose(task.scores, stats.norm.ppf([0.8, 0.2, 0.5, 0.8, 0.2]), atol=1e-12)
    np.testing.assert_allclose(task.inputs[:, 0], [0.1, 0.2, 0.3, 0.4, 2])
    assert read(Box([0], [10]), ([1, 2], [5, 6]), maximize=True)[0].scores.argmax() == 1


def test_every_form_of_a_task_reads_the_same():
    space = {"kind": Categorical(["c", "b", "a"]), "n": Integer(1, 4)}
    columns, values = {"n": [1, 4, 2], "kind": ["a", "c", "b"]}, [3, 1, 2]
    frame = pd.DataFrame(columns).assign(loss=values)
    study = jbo.Study(space | {"kind": Categorical(["a", "b", "c"])}, maximize=True)
    study.observe(columns, [-3.0, -1.0, -2.0])
    study.ask()  # which stays pending
    exported = study.result().history.to_pandas()
    forms = [
        (columns, values),
        (frame, frame["loss"]),
        (frame[["n", "kind"]].to_dict("records"), frame[["loss"]]),
        ({"n": np.array([1, 4, 2]), "kind": jnp.array([2, 0, 1])}, jnp.array(values)),
        (exported, -exported["value"]),
        study.result(),
    ]
    for task, _ in zip(read(space, *forms), forms, strict=True):
        np.testing.assert_allclose(task.inputs, jbo.spaces.encode(space, columns), rtol=1e-6)
        np.testing.assert_allclose(task.scores, stats.norm.ppf([1 / 6, 5 / 6, 0.5]), atol=1e-12)


def test_a_label_that_the_space_lacks_is_as_far_from_each_that_it_has():
    (task,) = read({"kind": NAMED["kind"]}, ({"kind": ["gone", "a"]}, [1, 2]))
    assert np.ptp(task.inputs[0]) == 0 < np.ptp(task.inputs[1])


@pytest.mark.slow
def test_a_sweeps_runs_are_tasks_and_a_curves_reports_are_rows():
    def run(seed):
        key, strategy = jax.random.key(seed), jbo.RandomSearch()
        return jbo.minimize(bowl, SQUARE, key=key, budget=5, strategy=strategy)

    runs = jax.vmap(run)(jnp.arange(3))
    np.testing.assert_allclose([task.inputs for task in read(SQUARE, runs)], runs.history.x)
    space = {"epoch": Fidelity(1, 2), "x": Real(0, 1)}
    study = jbo.Study(space, strategy=jbo.RandomSearch())
    found = study.optimize(lambda x: (value for value in (2.0, 1.0)), budget=1)
    (task,) = read(space, found)
    np.testing.assert_allclose(task.inputs, [[0.25, found.x["x"]], [0.75, found.x["x"]]])
    assert task.scores[1] > task.scores[0]


GOOD = {"kind": ["a", "a"], "rate": [0.1, 0.2]}, [1, 2]


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([], "one or more"),
        (
            [GOOD, ({"kind": ["a"], "lr": [0.1]}, [1])],
            r"task 1: it lacks \['rate'\] and has \['lr'\]",
        ),
        ([(pd.DataFrame(GOOD[0]).assign(depth=3), [1, 2])], r"has \['depth'\]"),
        ([(GOOD[0], [1, 2, 3])], "values have shape"),
        ([(GOOD[0], np.ones((2, 2)))], "one objective"),
        ([(GOOD[0] | {"rate": [0.1, None]}, [1, 2])], r"task 0: x\['rate'\] is blank, in row 1"),
        (GOOD, r"task 0: it must be a pair"),
    ],
)
def test_a_bad_task_is_refused_by_name(tasks, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jbo.pretrain(NAMED, tasks, key=KEY)


def test_a_task_that_teaches_nothing_is_left_out_aloud():
    with pytest.warns(UserWarning, match="task 0 has no two different values"):
        assert len(read(NAMED, (GOOD[0], [1, 1]), GOOD)) == 1


@pytest.mark.slow
def test_it_starts_near_the_answer_and_gets_over_a_wrong_past(on_square):
    def found(centre):
        return jbo.minimize(bowl, SQUARE, key=KEY, budget=25, strategy=on_square, args=(centre,))

    right, wrong = found(BEST), found(1 - BEST)
    assert right.history.value[0] < 0.01
    assert max(right.value, wrong.value) < 1e-3
    assert right.ok and wrong.ok


@pytest.mark.slow
def test_a_constraint_owes_nothing_to_the_past_and_maximising_mirrors_it(on_square):
    x = np.random.default_rng(1).uniform(size=(6, 2))

    def predictions(strategy, sign):
        problem = {"num_constraints": 1, "maximize": sign < 0}
        state = jbo.init(SQUARE, key=KEY, capacity=6, strategy=strategy, **problem)
        state = jbo.observe(state, x, jbo.Outcome(sign * bowl(x), constraints=x[:, :1] - 0.5))
        models = (jbo.surrogate(state, constraints=c) for c in (False, True))
        return [jbo.predict(model, BEST).mean.item() for model in models]

    reversed_ = jax.tree.map(np.negative, on_square.past.networks)
    other = on_square.replace(past=on_square.past.replace(networks=reversed_))
    least, greatest, misled = (
        predictions(on_square, 1),
        predictions(on_square, -1),
        predictions(other, 1),
    )
    assert least[0] == pytest.approx(-greatest[0], rel=1e-3) != misled[0]
    assert least[1] == pytest.approx(misled[1], rel=1e-3)


@pytest.mark.slow
def test_the_features_kernel_draws_functions_with_its_own_covariance(on_square):
    kernel, x = PastKernel(on_square.past, 1.0, 2.0), jnp.array([[0.1, 0.9], [0.6, 0.3]])
    basis = kernel.basis(kernel.draw_basis(KEY, 20_000, 2), x)
    expected = kernel.matrix(x, x)
    np.testing.assert_allclose(basis @ basis.T / 20_000, expected, atol=0.04 * expected.max())
    np.testing.assert_allclose(kernel(x[0], x[1]), expected[0, 1], rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (Box([0, 0], [1, 2]), {}, "pretrained with 'x1' as Real"),
        (NAMED, {}, r"pretrained for \['x0', 'x1'\], not \['kind'"),
        (SQUARE, {"num_objectives": 2}, "pretrained strategy does not support several objectives"),
    ],
)
def test_another_problem_is_refused(on_square, space, settings, message):
    with pytest.raises(ValueError, match=message):
        jbo.init(space, key=KEY, capacity=5, strategy=on_square, **settings)


@pytest.mark.slow
def test_only_a_gaussian_process_takes_a_past(on_named):
    model = jbo.models.BayesianLinear()
    with pytest.raises(TypeError, match="not to BayesianLinear"):
        jbo.pretrain(NAMED, [GOOD], key=KEY, strategy=jbo.BayesOpt(model=model))
    with pytest.raises(TypeError, match="not to BayesianLinear"):
        jbo.Study(NAMED, strategy=on_named.replace(model=model))


@pytest.mark.slow
@pytest.mark.slow
def test_a_guess_can_be_added_afterwards(on_named):
    strategy = on_named.replace(guess={"kind": "a"})
    assert jbo.Study(NAMED, strategy=strategy).ask().x["kind"] == "a"


def test_a_pools_starts_are_permitted_rows_and_the_bar_fills(capsys):
    rows = np.mgrid[:5, :5].reshape(2, -1).T / 4
    space = jbo.spaces.Constrained(Pool(rows), lambda x: x[0] - 0.6)
    strategy = jbo.pretrain(space, [(rows, -bowl(rows))], key=KEY, maximize=True, progress=True)
    assert "100%" in capsys.readouterr().err
    first = [trial.x.tolist() for trial in jbo.Study(space, strategy=strategy).ask_batch(4)]
    assert first[0] == [0.5, 0.25]
    assert len(np.unique(first, axis=0)) == 4


@pytest.mark.slow
def test_a_checkpoint_resumes_without_the_strategy(on_named, tmp_path):
    study = jbo.Study(NAMED, strategy=on_named, checkpoint=tmp_path / "study.npz")
    assert study.optimize(loss, 9).history.value[0] < 0.5
    expected = pickle.loads(pickle.dumps(study)).ask().x
    assert jbo.Study(NAMED, checkpoint=tmp_path / "study.npz").ask().x == expected
    assert len(jbo.Study(NAMED, strategy=on_named, checkpoint=tmp_path / "study.npz").pending) == 1
    other = on_named.replace(past=on_named.past.replace(top=np.array(0.0)))
    with pytest.raises(ValueError, match="another strategy/past/top"):
        jbo.Study(NAMED, strategy=other, checkpoint=tmp_path / "study.npz")


@pytest.mark.slow
def test_a_stack_of_states_loads_its_past(on_square, tmp_path):
    def fresh(key):
        return jbo.init(SQUARE, key=key, capacity=6, strategy=on_square)

    jbo.save(tmp_path / "states.npz", states := jax.vmap(fresh)(jax.random.split(KEY)))
    loaded = jbo.load(tmp_path / "states.npz", like=jbo.init(SQUARE, key=KEY, capacity=6))
    jax.tree.map(np.testing.assert_array_equal, loaded.strategy, states.strategy)


def suggested(trial, highest=1):
    x = {"rate": trial.suggest_float("rate", 1e-4, highest, log=True)}
    x["kind"] = trial.suggest_categorical("kind", ["c", "a", "b"])
    return x | ({} if x["kind"] == "a" else {"width": trial.suggest_int("width", 16, 48, step=16)})


@pytest.mark.slow
def test_the_sampler_follows_the_past_from_its_first_trial(on_named):
    study = optuna.create_study(sampler=Sampler(seed=0, strategy=on_named))
    study.optimize(lambda trial: loss(suggested(trial)), n_trials=11)
    own = jbo.Study(NAMED, strategy=on_named).optimize(loss, 4)
    np.testing.assert_allclose([t.value for t in study.trials][:4], own.history.value[:4])
    assert study.best_value < 0.1
    with pytest.raises(ValueError, match="pretrained with 'rate' as Real"):
        suggested(study.ask(), highest=2)
    with pytest.raises(ValueError, match="without 'depth'"):
        study.ask().suggest_int("depth", 1, 3)
