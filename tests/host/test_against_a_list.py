"""Any sequence of calls agrees with a plain list of trials."""

import jax
import numpy as np
import pytest

import jbo
from jbo import Status

SPACE, STRATEGY = jbo.spaces.Box([0], [1]), jbo.RandomSearch()


class PureFunctions:
    """The pure functions, behind the methods of a Study."""

    def __init__(self, path):
        self.path = path
        self.state = jbo.init(SPACE, key=jax.random.key(0), capacity=128, strategy=STRATEGY)
        if path.exists():
            self.state = jbo.load(path, like=self.state)

    def ask(self):
        self.state, trials = jbo.ask(self.state)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[0], trials)

    def tell(self, number, value):
        self.state = jbo.tell(self.state, number, value)

    def cancel(self, number):
        self.state = jbo.cancel(self.state, number)

    def observe(self, x, value):
        self.state = jbo.observe(self.state, x, value)

    def result(self):
        return jbo.result(self.state)


def reopened(path, old=None):
    if path.name == "study":
        return jbo.Study(SPACE, strategy=STRATEGY, checkpoint=path)
    if old:
        jbo.save(path, old.state)
    return PureFunctions(path)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("entry_point", ["study", "pure"])
def test_any_sequence_of_calls(tmp_path, entry_point, seed):
    rng, path, trials = np.random.default_rng(seed), tmp_path / entry_point, []
    actions = ["ask", "observe", "tell", "cancel", "reopen"]
    loop = reopened(path)
    for action in rng.choice(actions, size=170, p=[0.3, 0.15, 0.35, 0.15, 0.05]):
        value = rng.choice([np.nan, -np.inf, *rng.integers(-99, 99, size=6)])
        finished = Status.DONE if np.isfinite(value) else Status.FAILED
        number = max(0, len(trials) - int(rng.integers(6)))  # a recent trial, or an unknown one
        if action == "ask":
            trial = loop.ask()
            assert trial.id == len(trials)
            trials.append([trial.x[0], Status.PENDING, np.nan])
        elif action == "observe":
            trials.append([rng.integers(5) / 4, finished, value])
            loop.observe([trials[-1][0]], value)
        elif action == "reopen":
            loop = reopened(path, loop)
        else:
            arguments = (number, value) if action == "tell" else (number,)
            if number < len(trials) and trials[number][1] == Status.PENDING:
                getattr(loop, action)(*arguments)
                trials[number][1:] = (
                    (finished, value) if action == "tell" else (Status.CANCELLED, np.nan)
                )
            else:
                with pytest.raises(ValueError, match=r"unknown|not pending"):
                    getattr(loop, action)(*arguments)

        found = jax.tree.map(np.asarray, loop.result().replace(state=None))
        rows = np.c_[found.history.x, found.history.status, found.history.value]
        np.testing.assert_array_equal(rows[rows[:, 1] != Status.EMPTY], np.reshape(trials, (-1, 3)))
        values = [value for _, status, value in trials if status == Status.DONE]
        np.testing.assert_equal(found.value, min(values, default=np.nan))
