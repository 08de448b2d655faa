"""A study compiles its next program on another thread."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import optuna
import pytest

import jbo
from jbo.integrations.optuna import Sampler

SPACE = {"x": jbo.spaces.Real(0, 1)}


class Staged(jbo.RandomSearch):
    """A design and then a step, as in `BayesOpt`, and quick to compile."""

    num_initial = 10

    def propose(self, context):
        return jbo.strategies.after_design(context, self.step, num_initial=self.num_initial)

    def step(self, context):
        return super().propose(context)


@pytest.fixture
def waited_for(compilations):
    """The programs that were compiled by any thread but the background's."""
    names = []

    def listen(event, seconds, fun_name=None, **details):
        if "backend_compile" in event and threading.current_thread().name != "jbo compiler":
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


def finish_compiling():
    for thread in threading.enumerate():
        if thread.name == "jbo compiler":
            thread.join()


@pytest.mark.parametrize("tool", ["study", "sampler"])
def test_after_its_first_trials_no_trial_waits_for_the_compiler(tool, waited_for):
    ours = jbo.Study(SPACE, strategy=Staged())
    theirs = optuna.create_study(sampler=Sampler(strategy=Staged()))
    for number in range(135):
        if tool == "study":
            ours.tell(ours.ask(), 1.0)
        else:
            theirs.optimize(lambda trial: trial.suggest_float("y", 0, 1), n_trials=1)
        finish_compiling()  # as during a slow objective
        if number == 2:
            assert "jit(propose)" in waited_for
            waited_for.clear()
    assert not waited_for


@pytest.mark.slow
@pytest.mark.parametrize("threaded", [True, False])
def test_only_among_threads_does_a_lull_keep_the_program_for_pending_trials(threaded, waited_for):
    study = jbo.Study(SPACE, strategy=jbo.RandomSearch())
    first = study.ask()
    with ThreadPoolExecutor(1) as worker:
        second = worker.submit(study.ask).result() if threaded else study.ask()
    study.tell(first, 1.0)
    study.tell(second, 1.0)
    finish_compiling()
    jax.clear_caches()
    study.tell(study.ask(), 1.0)
    waited_for.clear()
    study.ask(), study.ask()  # the second has a trial pending
    assert ("jit(propose)" not in waited_for) == threaded


def test_an_error_met_ahead_is_raised_by_the_ask_that_needs_the_step():
    class Broken(Staged):
        def step(self, context):
            return jnp.ones(2) + jnp.ones(3)

    study = jbo.Study(SPACE, strategy=Broken())
    study.optimize(lambda x: x["x"], budget=10)
    with pytest.raises(TypeError, match="incompatible shapes"):
        study.ask()


@pytest.mark.slow
def test_a_process_may_end_while_it_compiles():
    script = "import jbo; s = jbo.Study(jbo.spaces.Box(0, 1)); s.tell(s.ask(), 1.0); s.ask()"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
