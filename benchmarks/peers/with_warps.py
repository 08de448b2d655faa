"""Peers that tame their outputs, as jbo does. Each has its own design, and its own environment."""

import logging

import numpy as np


def names_of(problem):
    return [f"x{i}" for i in range(problem.dim)]


def run_ax(observe, problem, seed):
    from ax.api.client import Client
    from ax.api.configs import RangeParameterConfig

    logging.disable(logging.WARNING)
    names, client = names_of(problem), Client(random_seed=seed)
    client.configure_experiment([RangeParameterConfig(name, (0.0, 1.0), "float") for name in names])
    client.configure_optimization(objective="-loss")
    client.configure_generation_strategy(initialization_random_seed=seed)
    for _ in range(problem.budget):
        ((index, x),) = client.get_next_trials(max_trials=1).items()
        client.complete_trial(index, {"loss": observe(np.array([x[n] for n in names])).item()})


def run_hebo(observe, problem, seed):
    import torch
    from hebo.design_space.design_space import DesignSpace
    from hebo.optimizers.hebo import HEBO

    np.random.seed(seed)
    torch.manual_seed(seed)
    names = names_of(problem)
    space = DesignSpace().parse([{"name": n, "type": "num", "lb": 0, "ub": 1} for n in names])
    search = HEBO(space, scramble_seed=seed)
    for _ in range(problem.budget):
        x = search.suggest()
        search.observe(x, observe(x[names].to_numpy(float)[0])[None])


def run_vizier(observe, problem, seed):
    """Its service's default designer, in float64 as there. Unpadded, it compiles at every trial."""
    import jax

    jax.config.update("jax_enable_x64", True)
    from vizier import algorithms, pyvizier
    from vizier.algorithms.designers import VizierGPUCBPEBandit
    from vizier.pyvizier.converters.padding import PaddingSchedule, PaddingType

    names, statement = names_of(problem), pyvizier.ProblemStatement()
    for name in names:
        statement.search_space.root.add_float_param(name, 0.0, 1.0)
    goal = pyvizier.ObjectiveMetricGoal.MINIMIZE
    statement.metric_information.append(pyvizier.MetricInformation("loss", goal=goal))
    padding = PaddingSchedule(num_trials=PaddingType.POWERS_OF_2)
    designer = VizierGPUCBPEBandit(
        statement, rng=jax.random.PRNGKey(seed), padding_schedule=padding
    )
    for number in range(1, problem.budget + 1):
        trial = designer.suggest(1)[0].to_trial(number)
        loss = observe(np.array([trial.parameters[name].value for name in names])).item()
        trial.complete(pyvizier.Measurement({"loss": loss}))
        designer.update(algorithms.CompletedTrials([trial]), algorithms.ActiveTrials())
