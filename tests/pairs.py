"""One small problem, with any features, through each front end.

`python -m tests.pairs` tries every pair, in about an hour, and prints docs/concepts.md's table.
"""

import re
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optuna

import jbo
from jbo.integrations.optuna import Pruner, Sampler
from jbo.spaces import Categorical, Constrained, Fidelity, Real

# Each feature, and what a refusal must say to have named it.
FEATURES = {
    "conditions": "condition",
    "input constraints": "Constrained",
    "fidelity": "Fidelity|curve|report",
    "gradients": "gradient",
    "transfer": "pretrain|past",
    "batches": "batch",
    "noise": "nois",
    "outcome constraints": "constraint",
    "objectives": "objective",
    "trust region": "TrustRegion",
    "linear model": "BayesianLinear",
    "sampled model": "FullyBayesian",
}
MODELS = {"linear model", "sampled model"}
BEYOND_OPTUNA = {"input constraints", "gradients"}  # a trial has no way to say them
BUDGET, EPOCHS, NOISE = 24, 9, 0.003
KEY = jax.random.key(0)


class Problem:
    """A bowl whose least value is 0. Points hold a category's index, as a trace does."""

    def __init__(self, features):
        self.has, self.evaluations = set(features), 0
        self.batch = 3 if "batches" in self.has else 1
        self.num_objectives = 2 if "objectives" in self.has else 1

    def space(self):
        space = {"a": Real(0, 1), "b": Real(0, 1)}
        if "conditions" in self.has:
            space |= {"kind": Categorical([0, 1]), "c": Real(0, 1, when={"kind": 1})}
        if "fidelity" in self.has:
            space |= {"epoch": Fidelity(1, EPOCHS)}
        return Constrained(space, excess) if "input constraints" in self.has else space

    def losses(self, x):
        losses = [bowl(x), bowl(x | {"a": x["a"] - 0.1})][: self.num_objectives]
        return jnp.array(losses).squeeze() + 0.1 * (1 / x.get("epoch", EPOCHS) - 1 / EPOCHS)

    def __call__(self, x, key):
        self.evaluations += 1
        value, told = self.losses(x), {}
        if "noise" in self.has:
            value += NOISE * jax.random.normal(key, value.shape)
            told["noise_variance"] = NOISE**2
        if "outcome constraints" in self.has:
            told["constraints"] = jnp.array([x["b"] - 0.7])
        if "gradients" in self.has:
            reals = {name: x[name] for name in "abc" if name in x}
            told["gradient"] = jax.jacobian(lambda some: self.losses(x | some))(reals)
        return jbo.Outcome(value, **told)

    def strategy(self, space):
        parts = {}
        if "linear model" in self.has:
            parts["model"] = jbo.models.BayesianLinear(features=jbo.features.RandomFourier(key=KEY))
        if "sampled model" in self.has:
            parts["model"] = jbo.models.FullyBayesian(jbo.models.GaussianProcess())
        if "noise" in self.has:
            kind = "LogEHVI" if "objectives" in self.has else "AugmentedLogEI"
            parts["acquisition"] = getattr(jbo.acquisitions, kind)(noisy=True)
        strategy = (jbo.TrustRegion if "trust region" in self.has else jbo.BayesOpt)(**parts)
        if "transfer" not in self.has:
            return strategy
        past = jbo.minimize(bowl, space, key=KEY, budget=40, strategy=jbo.RandomSearch())
        return jbo.pretrain(space, [past], key=KEY, strategy=strategy)


def bowl(x):
    branch = jnp.where(x.get("kind", 0) == 1, 0.02 + (x.get("c", 0.0) - 0.5) ** 2 / 10, 0)
    return (x["a"] - 0.2) ** 2 + (x["b"] - 0.6) ** 2 + branch


def excess(x):
    return x["a"] + x["b"] - 0.95


def through_minimize(problem):
    space = problem.space()
    settings = {"strategy": problem.strategy(space), "batch_size": problem.batch, "has_key": True}
    found = jbo.minimize(problem, space, key=KEY, budget=BUDGET, **settings)
    assert found.ok
    return [{name: x[row] for name, x in found.history.x.items()} for row in range(BUDGET)]


def through_study(problem):
    """A fidelity is that of a training run, which reports as it goes."""
    space, points = problem.space(), []
    study = jbo.Study(
        space,
        strategy=problem.strategy(space),
        num_objectives=problem.num_objectives,
        num_constraints=int("outcome constraints" in problem.has),
    )
    while len(points) < BUDGET:
        for trial in study.ask_batch(problem.batch):
            points.append(trial.x)
            if "fidelity" not in problem.has:
                study.tell(trial, problem(trial.x, jax.random.key(trial.id)))
                continue
            for epoch in range(1, EPOCHS + 1):
                outcome = problem(trial.x | {"epoch": epoch}, jax.random.key(trial.id))
                if not study.report(trial, epoch, outcome):
                    break
    assert study.result().ok
    return points


def through_optuna(problem):
    """A batch is of trials that run at once."""
    space = {name: part for name, part in problem.space().items() if name != "epoch"}
    study = optuna.create_study(
        sampler=Sampler(seed=0, strategy=problem.strategy(space)),
        pruner=Pruner(EPOCHS),
        directions=["minimize"] * problem.num_objectives,
    )

    def suggested(trial):
        trial.suggest_float("a", 0, 1), trial.suggest_float("b", 0, 1)
        if "kind" in space and trial.suggest_categorical("kind", [0, 1]):
            trial.suggest_float("c", 0, 1)
        return trial

    def finish(trial):
        for epoch in range(1, EPOCHS + 1) if "fidelity" in problem.has else [EPOCHS]:
            outcome = problem(trial.params | {"epoch": epoch}, jax.random.key(trial.number))
            if "fidelity" in problem.has:
                trial.report(outcome.value.sum().item(), epoch)
                if trial.should_prune():
                    return study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        if outcome.constraints is not None:
            trial.set_constraint("b", outcome.constraints.item())
        return study.tell(trial, outcome.value.tolist())

    while len(study.trials) < BUDGET:
        for trial in [suggested(study.ask()) for _ in range(problem.batch)]:
            finish(trial)
    return [trial.params for trial in study.trials]


FRONT_ENDS = {"minimize": through_minimize, "Study": through_study, "Sampler": through_optuna}


def works(features, front_end):
    """True if the search is sound; false if it is refused at once, by the features' names."""
    problem = Problem(features)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", module="jbo|tests")
            points = FRONT_ENDS[front_end](problem)
    except (TypeError, ValueError, NotImplementedError) as error:
        assert problem.evaluations <= 1, error
        assert all(re.search(FEATURES[name], str(error)) for name in features), error
        return False
    if "input constraints" in features:
        assert max(map(excess, points)) <= 0
    if "fidelity" in features and front_end != "minimize":  # most points are then random
        assert problem.evaluations < BUDGET * EPOCHS * 2 / 3
    else:  # which random points would do once in a hundred times
        assert np.sort([bowl(x) for x in points])[2] < 0.005
    return True


def front_ends_for(pair):
    if set(pair) == MODELS:
        return []
    return [name for name in FRONT_ENDS if name != "Sampler" or not BEYOND_OPTUNA & set(pair)]


def table(works):
    def cell(pair):
        refusing = [name for name in front_ends_for(pair) if not works(pair, name)]
        if not refusing:
            return "✓" if front_ends_for(pair) else ""
        return "refused" if refusing == front_ends_for(pair) else "see below"

    names = list(FEATURES)
    rows = [["", *names[:-1]], ["---"] * len(names)]
    for i, name in enumerate(names[1:], 1):
        rows.append(
            [name, *(cell((other, name)) for other in names[:i]), *[""] * (len(names) - i - 1)]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(table(lambda *cell: jax.clear_caches() or works(*cell)))
