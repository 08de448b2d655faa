import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import optimize

import jbo
from benchmarks import accuracy
from docs import make_reference
from jbo import problems
from jbo._core import linalg
from jbo.models import _linear

LAYERS = [
    {"_core"},
    {"priors"},
    {"kernels", "means", "spaces", "warps"},
    {"features"},
    {"models"},
    {"learning", "rows"},
    {"acquisitions", "maximizers", "designs"},
    {"strategies"},
    {"plugins"},
    {"algorithms"},
    {"loop"},
    {"host"},
    {"problems", "integrations", "analysis"},
    {"plot"},
]


def imports():
    """Each module's, of others in the package, wherever in its text they are."""
    root = Path(jbo.__file__).parent
    paths = {
        ".".join(p.relative_to(root.parent).with_suffix("").parts): p for p in root.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}

    def targets(path):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jbo"):
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in paths else node.module for name in inner)

    return {
        name: set(targets(path))
        for name, path in paths.items()
        if name not in ("jbo", "jbo.__main__")
    }


def test_imports_run_one_way():
    depth = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    pairs = {
        (own.split(".")[1], other.split(".")[1])
        for own, others in imports().items()
        for other in others
    }
    assert ("loop", "strategies") in pairs
    assert [
        (own, other) for own, other in pairs if own != other and depth[other] >= depth[own]
    ] == []
    graphlib.TopologicalSorter(imports()).prepare()  # which raises at a circle


def test_import_changes_no_setting_and_starts_no_back_end():
    script = """
import jax
before = dict(jax.config.values)
import jbo
jbo.BayesOpt(model=jbo.models.GaussianProcess(noise_variance=1)), jbo.spaces.Box([0], [1])
assert before.items() <= jax.config.values.items()
jax.config.update("jax_num_cpu_devices", 3)  # refused once a back end has started
assert len(jax.devices("cpu")) == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_the_demo(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "jbo", "--seeds", "8"], cwd=tmp_path, capture_output=True, text=True
    )
    bayes, random = (float(line.split()[-2]) for line in done.stdout.splitlines()[3:5])
    assert bayes < random / 5
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", sorted(set(problems.__all__) - {"Problem"}))
def test_stated_minima(float64, name):
    problem = (
        problems.gp_draw(2, key=jax.random.key(0))
        if name == "gp_draw"
        else getattr(problems, name)()
    )
    f, bounds = jax.jit(problem.__call__), np.c_[problem.space.lower, problem.space.upper]
    assert f(problem.minimizer) == pytest.approx(float(problem.minimum), abs=1e-9)
    found = optimize.differential_evolution(
        lambda x: f(x.T), bounds, seed=0, vectorized=True, updating="deferred"
    )
    assert found.fun > problem.minimum - 1e-7


def test_a_problem_keeps_its_digits_after_it_was_traced_in_float32():
    narrow = problems.hartmann6()
    traced = jax.make_jaxpr(narrow)(narrow.minimizer)
    assert traced.out_avals[0].dtype == np.float32
    with jax.enable_x64(True):
        wide = problems.hartmann6()
        value = jax.jit(wide.__call__)(wide.minimizer)
    assert float(value) == pytest.approx(-3.322368011415515, abs=1e-9)


def test_the_reference_is_up_to_date():
    page = make_reference.PAGE.read_text(encoding="utf-8")
    assert page == make_reference.reference(), "run python docs/make_reference.py"


def test_ci_pins_the_oldest_versions_that_are_allowed():
    root = Path(__file__).parents[1]
    floors = re.findall(r'"(?!hatchling)(\w+)>=([\d.]+)"', (root / "pyproject.toml").read_text())
    pins = (root / ".ci" / "oldest.txt").read_text().splitlines()[1:]
    assert {pin.removesuffix(".0") for pin in pins} == {f"{n}=={v}" for n, v in floors}


@pytest.mark.slow
def test_the_accelerators_check_passes_float32_and_fails_rounded_products(monkeypatch):
    def as_tf32(a, b):
        return jax.numpy.matmul(*(jax.lax.reduce_precision(m, 8, 10) for m in (a, b)))

    assert max(accuracy.errors().values()) < accuracy.TOLERANCE
    jax.clear_caches()
    for module in (linalg, _linear):
        monkeypatch.setattr(module, "dot", as_tf32)
    assert min(accuracy.errors().values()) > accuracy.TOLERANCE
    jax.clear_caches()
