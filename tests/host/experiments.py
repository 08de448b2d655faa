"""The experiments in `samples`, by public names alone: those of 0.1.0, but for the last four.

`python -m tests.host.experiments state|study VERSION` writes those that a new format version lacks.
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jbo
from jbo import kernels
from jbo.spaces import Box, Categorical, Discrete, Integer, Pool, Real

SAMPLES = Path(__file__).parent / "samples"
SQUARE, CAPACITY, NUM_TRIALS = Box([0, 0], [1, 1]), 24, 16
ROWS = np.mgrid[:6, :5].reshape(2, -1).T / 5
NAMED = {
    "rate": Real(1e-3, 1, log=True),
    "depth": Integer(1, 8),
    "width": Discrete([0.5, 1.5]),
    "kind": Categorical(["a", None, (64, 64)]),
}


def bowl(x):
    return jbo.Outcome(jnp.sum((x - 0.3) ** 2, axis=-1))


def flat(x):
    return jbo.Outcome(0 * x[..., 0])


def front(x):
    values = jnp.stack([x[..., 0], x[..., 0] - x[..., 1]], axis=-1)
    return jbo.Outcome(values, constraints=0.2 - x[..., :1], noise_variance=1e-4)


def algebra():
    shared = kernels.RBF(lengthscale=jbo.Learned(0.5, prior=jnp.negative))
    return jbo.models.GaussianProcess(kernel=shared * kernels.Matern32() + kernels.Linear() + 0.5)


def linear(features):
    return jbo.BayesOpt(model=jbo.models.BayesianLinear(features=features))


STATES = {  # the objective, the space and init's other arguments
    "trust-region": (flat, SQUARE, {"strategy": jbo.TrustRegion(patience=1)}),
    "kernels": (bowl, SQUARE, {"strategy": jbo.BayesOpt(model=algebra())}),
    "linear": (bowl, SQUARE, {"strategy": linear(jbo.features.Polynomial(2))}),
    "plane": (bowl, SQUARE, {"strategy": linear(None).replace(num_initial=CAPACITY)}),
    "pool": (bowl, Pool(ROWS), {}),
    "front": (
        front,
        SQUARE,
        {"num_objectives": 2, "num_constraints": 1, "maximize": (False, True)},
    ),
}


def fresh(name, seed=0):
    _, space, settings = STATES[name]
    return jbo.init(space, key=jax.random.key(seed), capacity=CAPACITY, **settings)


def advanced(name, state, steps):
    for _ in range(steps):
        state, trials = jbo.ask(state)
        state = jbo.tell(state, trials.id, STATES[name][0](trials.x))
    return state


def loss(x):
    return np.log10(x["rate"]) ** 2 + x["depth"] * x["width"] + (x["kind"] is None)


def study(path):
    return jbo.Study(NAMED, seed=3, checkpoint=path)


def write_state(name, path):
    jbo.save(path, advanced(name, fresh(name), NUM_TRIALS))


def write_stack(name, path):
    states = [advanced("trust-region", fresh("trust-region", seed), 14 + seed) for seed in range(3)]
    jbo.save(path, jax.tree.map(lambda *leaves: jnp.stack(leaves), *states))


def write_study(name, path):
    def fn(x):
        return jbo.Outcome(loss(x), aux={"depth": x["depth"], "curve": [x["rate"], 1]})

    opened = study(path)
    opened.optimize(fn, budget=12)
    failed, cancelled, *_ = (opened.ask() for _ in range(4))
    opened.tell(failed, np.nan)
    opened.cancel(cancelled)


def steered(path, **others):
    space = {"t": Real(0, 1), "hours": Discrete([1, 2, 8])} | others
    return jbo.Study(space, strategy=jbo.RandomSearch(), checkpoint=path)


def write_steered(name, path):
    """With something in every field of the ledger."""
    opened = steered(path, kind=NAMED["kind"])
    for t, kind in [(0.25, "a"), (0.5, None), (1.5, "a")]:
        outcome = jbo.Outcome(-t, aux={"note": f"at {t}"})
        opened.observe({"t": t, "hours": 1, "kind": kind}, outcome, allow_outside=True)
    opened.correct(0, 7.0, x={"hours": 2})
    opened.change({"t": Real(0, 1), "hours": Discrete([1, 2, 8]), "stir": Real(100, 300)})
    opened.enqueue({"t": 0.75, "hours": 2, "stir": 125})
    opened.exclude({"hours": 8})


def trained(path):
    space = {"rate": Real(0, 1), "epoch": jbo.spaces.Fidelity(1, 3)}
    return jbo.Study(space, strategy=jbo.RandomSearch(), checkpoint=path)


def write_curves(name, path):
    opened = trained(path)
    for curve in [[3, 2, 1], [5], [2, np.nan], [1]]:
        trial = opened.ask()
        for level, loss in enumerate(curve, start=1):
            opened.report(trial, level, jbo.Outcome(loss, cost=0.5))


GUESSING = {"guess": {"rate": 0.5, "kind": None}}


def informed(path, strategy=None):
    strategy = strategy or jbo.BayesOpt(**GUESSING)
    return jbo.Study(NAMED, strategy=strategy, checkpoint=path)


def write_informed(name, path):
    """In its past, and nowhere else, a shallow model is better."""
    past = jbo.Study(NAMED, strategy=jbo.RandomSearch()).optimize(lambda x: x["depth"], 40)
    guess = jbo.BayesOpt(**GUESSING)
    opened = informed(path, jbo.pretrain(NAMED, [past], key=jax.random.key(0), strategy=guess))
    opened.tell(opened.ask(), 1.0)


def campaign(path):
    space = {"dose": Real(0, 2, step=0.5), "day": jbo.spaces.Fidelity(1, 2)}
    named = {"objectives": {"yield": "max", "waste": "min"}, "constraints": ["heat"]}
    return jbo.Study(space, strategy=jbo.RandomSearch(), checkpoint=path, **named)


SHEET = {"dose": [0.5, 1], "day": [2, 2], "yield": [7, 8], "waste": [1, None], "heat": [-1, -2]}


def write_campaign(name, path):
    """With a sheet, a curve of two objectives, an error, and a trial that a person holds."""

    def spoilt(x):
        yield {"yield": 3, "waste": 2, "heat": -1}
        raise OSError("spilt")

    opened = campaign(path)
    opened.observe(SHEET)
    opened.optimize(spoilt, budget=3, catch=OSError)
    opened.ask()


if __name__ == "__main__":
    kind, version = sys.argv[1:]
    writers = dict.fromkeys(STATES, write_state) | {"stack": write_stack}
    if kind == "study":
        writers = {"labels": write_study, "steered": write_steered, "curves": write_curves}
        writers |= {"informed": write_informed, "campaign": write_campaign}
    for name, write in writers.items():
        if not (
            path := SAMPLES / f"{name}-{version}.{'db' if kind == 'study' else 'npz'}"
        ).exists():
            write(name, path)
