import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import jbo
from benchmarks import accuracy
from docs import make_reference
from jbo._core import linalg
from jbo.models import _linear

LAYERS = [
    {"_core"},
    {"priors"},
    {"kernels", "likelihoods", "means", "spaces", "warps"},
    {"features"},
    {"models"},
    {"learning", "rows"},
    {"acquisitions", "maximizers", "designs"},
    {"strategies"},
    {"plugins"},
    {"algorithms", "baselines"},
    {"loop"},
    {"host"},
    {"problems", "integrations"},
    {"benchmarking"},
    {"analysis"},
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
    """With none of the extras but matplotlib."""
    script = (
        "import sys, runpy; sys.modules.update(pandas=None, bbobax=None); "
        "runpy.run_module('jbo', run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "--seeds", "8"], cwd=tmp_path, capture_output=True, text=True
    )
    ranks = re.search(r"mean rank(.*)", done.stdout)[1].split()
    new, default, sobol, cma, tpe = map(float, ranks)
    assert max(new, default) < min(cma, tpe) < sobol
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")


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
