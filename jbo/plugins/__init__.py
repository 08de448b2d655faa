"""Features that plug into the loop: a `Column` of outcomes, or a `Plugin` of the search."""

from collections.abc import Iterable

from jbo.plugins import _costs, _gradients  # noqa: F401 (each declares its column)
from jbo.plugins._failures import Failures
from jbo.plugins._fidelity import Levels
from jbo.plugins._guess import Guess
from jbo.rows._columns import Column, columns_in
from jbo.spaces._space import Space
from jbo.strategies._plugin import Plugin, Plugins

__all__ = ["Column", "Failures", "Guess", "Plugin", "Plugins"]


def implied_by(space: Space, columns: Iterable[str]) -> tuple[Plugin, ...]:
    """Those that take part under any strategy, for the sake of the space or of what was told."""
    of_space = () if space.level is None else (Levels(),)
    return (*of_space, *(c.plugin for c in columns_in(columns) if c.plugin is not None))
