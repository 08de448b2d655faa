"""Write docs/reference.md from the docstrings. A test fails while it is out of date."""

import importlib
import inspect
import re
from pathlib import Path

import jbo

PAGE = Path(__file__).with_name("reference.md")


def public_objects():
    """Each public function and class, with its full name."""
    submodules = [value for name in jbo.__all__ if inspect.ismodule(value := getattr(jbo, name))]
    for module in [jbo, *submodules, importlib.import_module("jbo.integrations.optuna")]:
        for name in module.__all__:
            if not inspect.ismodule(value := getattr(module, name)):
                yield module, f"{module.__name__}.{name}", value


def signature(function):
    """Without annotations, which differ between versions of Python and JAX."""
    function = function.__init__ if "__init__" in vars(function) else function
    parameters = inspect.signature(function).parameters.values()
    shown = (p for p in parameters if p.name != "self" and not p.name.startswith("_"))
    text = str(inspect.Signature([p.replace(annotation=p.empty) for p in shown]))
    return re.sub(r"<[^>]* at 0x\w+>", "...", text)


def heading(name, value):
    """Abstract classes, and records that only jbo builds, have no call to show."""
    is_abstract = inspect.isabstract(value) and "__new__" not in vars(value)
    if isinstance(value, type) and (is_abstract or value in RECORDS):
        return name
    return name + signature(value)


RECORDS = {
    jbo.Benchmark,
    jbo.Pytree,
    jbo.plugins.Column,
    jbo.Result,
    jbo.State,
    jbo.Status,
    jbo.acquisitions.Belief,
    jbo.analysis.Comparison,
    jbo.analysis.Summary,
    jbo.learning.FittedModel,
    jbo.learning.Models,
    jbo.learning.Observations,
    jbo.maximizers.Search,
    jbo.spaces.Region,
    jbo.strategies.Context,
}


def members(cls):
    """A class's own documented fields, properties and methods."""
    for name, text in re.findall(
        r'^    ([a-z]\w*):.*\n    """(.*)"""', inspect.getsource(cls), re.M
    ):
        yield name, text
    for name, member in vars(cls).items():
        text = getattr(member, "__doc__", None) or "Internal"
        if (name == "__call__" or not name.startswith("_")) and not text.startswith("Internal"):
            if inspect.isfunction(member):
                yield name + signature(member), " ".join(member.__doc__.split())
            elif isinstance(member, property):
                yield name, " ".join(member.__doc__.split())


def markdown(value):
    return re.sub(r"^(>>> .*(?:\n.+)*)", r"```pycon\n\1\n```", inspect.getdoc(value), flags=re.M)


def reference():
    parts, last = (
        ["# Reference", "Made from the docstrings by `python docs/make_reference.py`."],
        None,
    )
    for module, name, value in public_objects():
        if module is not last:
            parts += [f"## {module.__name__}", markdown(last := module)]
        parts += [f"### {name}", f"`{heading(name, value)}`", markdown(value)]
        if isinstance(value, type):
            parts.append("\n".join(f"- `{member}`: {text}" for member, text in members(value)))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
