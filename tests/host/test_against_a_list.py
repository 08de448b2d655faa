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


@pytest.mark.filterwarnings("ignore:.*as a replicate")
@pytest.mark.quick_for("-0$")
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


def space_of(most, bases, has_stirring):
    space = {"base": jbo.spaces.Categorical(bases), "n": jbo.spaces.Integer(0, most)}
    return space | {"stir": jbo.spaces.Real(0, 1, when={"base": "a"})} if has_stirring else space


SHAPES = [(999, ["a", "b", "c"], True), (499, ["b", "a"], True), (999, ["a", "b", "c"], False)]


class Notebook:
    """A plain list of trials, kept by hand beside a study that is mended and changed."""

    def __init__(self, path, rng):
        self.path, self.rng, self.shape = path, rng, SHAPES[0]
        self.trials, self.queue, self.excluded = [], [], []
        self.reopen()

    def reopen(self):
        self.study = jbo.Study(space_of(*self.shape), strategy=STRATEGY, checkpoint=self.path)

    def shown(self, x):
        names = ["base", "n"] + ["stir"] * (self.shape[2] and x["base"] == "a")
        return {name: x.get(name, 0.25) for name in names}

    def is_inside(self, x):
        return x["n"] <= self.shape[0] and x["base"] in self.shape[1]

    def point(self):
        base, n = str(self.rng.choice(["a", "b", "c"])), int(self.rng.integers(1000))
        return self.shown({"base": base, "n": n, "stir": self.rng.random()})

    def outcome(self):
        value, note = int(self.rng.integers(-999, 999)), f"note {self.rng.integers(99)}"
        return jbo.Outcome(value, aux={"note": note}), {"value": value, "note": note}

    def any_of(self, status):
        rows = [row for row, trial in enumerate(self.trials) if trial["status"] == status]
        return int(self.rng.choice(rows)) if rows else None

    def ask(self):
        x = self.study.ask().x
        if self.queue:
            assert x == self.shown(self.queue.pop(0))
        else:
            assert self.is_inside(x)
            assert x["base"] not in self.excluded
        self.trials.append({"x": x, "status": "pending", "value": None, "note": None})

    def tell(self):
        if (row := self.any_of("pending")) is not None:
            (outcome, told), x = self.outcome(), self.point() if self.rng.random() < 0.5 else {}
            self.study.tell(row, outcome, x or None, allow_outside=True)
            self.trials[row] |= told | {"status": "done", "x": self.trials[row]["x"] | x}

    def observe(self):
        (outcome, told), x = self.outcome(), self.point()
        self.study.observe(x, outcome, allow_outside=True)
        self.trials.append(told | {"status": "done", "x": x})

    def correct(self):
        if (row := self.any_of("done")) is not None:
            value = None if self.rng.random() < 0.3 else int(self.rng.integers(-999, 999))
            self.study.correct(row, value)
            self.trials[row] |= {"value": value, "status": "cancelled" if value is None else "done"}

    def enqueue(self):
        if self.is_inside(x := self.point()) and x["base"] not in self.excluded:
            self.study.enqueue(x)
            self.queue.append(x)
        else:
            with pytest.raises(ValueError, match=r"x\['(n|base)'\]|ruled out"):
                self.study.enqueue(x)

    def exclude(self):
        self.study.exclude({"base": "b"})
        self.excluded, self.queue = ["b"], [x for x in self.queue if x["base"] != "b"]

    def change(self):
        self.shape = SHAPES[self.rng.integers(3)]
        self.study.change(space_of(*self.shape), earlier={"stir": 0.25} if self.shape[2] else None)
        self.queue = [self.shown(x) for x in self.queue if self.is_inside(x)]

    def check(self):
        found = self.study.result()
        table = found.history.to_pandas().rename(columns={"aux.note": "note"})
        for trial, (_, row) in zip(self.trials, table.iterrows(), strict=True):
            expected = self.shown(trial["x"]) | {k: trial[k] for k in ("status", "value", "note")}
            cells = row.dropna().drop(["id", "outside", "former.stir"], errors="ignore").to_dict()
            assert cells == {name: cell for name, cell in expected.items() if cell is not None}
        best = [t["value"] for t in self.trials if t["status"] == "done" and self.is_inside(t["x"])]
        np.testing.assert_equal(found.value, min(best, default=np.nan))


@pytest.mark.quick_for("^0$")
@pytest.mark.filterwarnings("ignore:.*(outside the new space|is not used)")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.filterwarnings("ignore:.*which its choices lack")
def test_any_sequence_of_changes_to_a_study(tmp_path, seed):
    notebook = Notebook(tmp_path / "study", rng := np.random.default_rng(seed))
    odds = {"ask": 9, "tell": 8, "observe": 3, "correct": 3, "enqueue": 4, "exclude": 1}
    odds |= {"change": 3, "reopen": 4}
    for action in rng.choice(np.repeat(list(odds), list(odds.values())), size=64):
        getattr(notebook, action)()
        notebook.check()
