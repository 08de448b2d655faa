"""The hooks of a search, and a chain of the features that plug into them."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, ClassVar, Self

from jax import Array

from jbo.learning import Models, Observations
from jbo.learning._hooks import Draft, PriorHooks
from jbo.spaces import Region
from jbo.spaces._space import Space

Weight = Callable[[Array, Array], Array]


class Plugin(PriorHooks):
    """A feature of the search, which knows of no other. A subclass gives any of these hooks.

    Pass it as `BayesOpt(plugins=[...])`. `after_design`, a `Learner` and `maximize_acquisition`
    call the hooks of `context.plugins`, so they work in a strategy of yours too.

    >>> class Shy(jbo.plugins.Plugin):  # of the first parameter's upper end
    ...     def weight(self, context):
    ...         return lambda x, num_trials: -5 * x[:, 0]
    >>> strategy = jbo.BayesOpt(plugins=[Shy()])
    """

    num_initial: ClassVar[int | None] = None
    """The size of the design, unless the user or an earlier plugin has set one."""
    maximizer: ClassVar[Any] = None
    """The same, for the maximiser."""
    has_dear_rows: ClassVar[bool] = False  # whether a spare one costs more than a compilation

    def checked_for(self, space: Space) -> Self:
        """Refuse a space that it cannot serve, before a trace hides the numbers."""
        return self

    def init(self, context: Any, memory: Any) -> Any:
        """The first memory, with anything that it keeps beside the strategy's."""
        return memory

    def propose(self, context: Any, rest: Callable[[Any], Any]) -> Any:
        """The `Proposal`, from `rest(context)`, which is given the strategy's own memory."""
        return rest(context)

    def design(self, points: Array, indices: Array, context: Any) -> Array:
        """The design's unit `points` (n, d), which are at `indices` (n,) in it."""
        return points

    def observations(self, observations: Observations, context: Any) -> Observations:
        """What is modelled."""
        return observations

    def region(self, region: Region, context: Any, models: Models) -> Region:
        """Where the acquisition is maximised."""
        return region

    def weight(self, context: Any) -> Weight | None:
        """From inputs (n, D) and the count of trials, to the log of a factor on their worth."""
        return None

    def finish(self, points: Array, context: Any, models: Models) -> Array:
        """The unit `points` (n, d) that the acquisition has chosen."""
        return points


class Plugins(Plugin):
    """Several `parts` as one. In a strategy of yours, go through its `init` and `propose`.

    >>> class Guided(jbo.strategies.Strategy):
    ...     plugins: jbo.plugins.Plugins
    ...     def init(self, context):
    ...         return self.plugins.init(context, None)
    ...     def propose(self, context):
    ...         return self.plugins.propose(context, jbo.RandomSearch().propose)
    >>> strategy = Guided(jbo.plugins.Plugins([jbo.plugins.Guess({"x0": 0.25})]))
    >>> jbo.Study(jbo.spaces.Box([0], [1]), strategy=strategy).ask().x.tolist()
    [0.25]
    """

    parts: tuple[Plugin, ...]

    def __init__(self, parts: Any = ()) -> None:
        if not isinstance(parts, list | tuple) or not all(isinstance(p, Plugin) for p in parts):
            raise TypeError(f"plugins must be a list of Plugin instances, not {parts!r:.80}")
        self._set(parts=tuple(parts))

    def joined(self, context: Any) -> Any:
        """`context`, whose plugins begin with these: for the observations that `init` is given."""
        return context.replace(plugins=Plugins((*self.parts, *context.plugins.parts)))

    def _first(self, name: str) -> Any:
        return next((found for p in self.parts if (found := getattr(p, name)) is not None), None)

    @property
    def num_initial(self) -> int | None:  # type: ignore[override]
        return self._first("num_initial")

    @property
    def maximizer(self) -> Any:
        return self._first("maximizer")

    @property
    def has_dear_rows(self) -> bool:  # type: ignore[override]
        return any(part.has_dear_rows for part in self.parts)

    def checked_for(self, space: Space) -> Self:
        return self.replace(parts=tuple(part.checked_for(space) for part in self.parts))

    def init(self, context: Any, memory: Any) -> Any:
        return reduce(lambda inner, part: part.init(context, inner), self.parts[::-1], memory)

    def propose(self, context: Any, rest: Callable[[Any], Any]) -> Any:
        for part in self.parts[::-1]:
            rest = partial(_around, part, rest)
        return rest(self.joined(context))

    def _chained(self, hook: str, value: Any, *others: Any) -> Any:
        return reduce(lambda v, part: getattr(part, hook)(v, *others), self.parts, value)

    def draft(self, draft: Draft) -> Draft:
        return self._chained("draft", draft)

    def prior(self, draft: Draft) -> Draft:
        return self._chained("prior", draft)

    def design(self, points: Array, indices: Array, context: Any) -> Array:
        return self._chained("design", points, indices, context)

    def observations(self, observations: Observations, context: Any) -> Observations:
        return self._chained("observations", observations, context)

    def region(self, region: Region, context: Any, models: Models) -> Region:
        return self._chained("region", region, context, models)

    def weight(self, context: Any) -> Weight | None:
        if not (weights := [found for part in self.parts if (found := part.weight(context))]):
            return None
        return lambda x, num_trials: reduce(lambda a, b: a + b, (w(x, num_trials) for w in weights))

    def finish(self, points: Array, context: Any, models: Models) -> Array:
        return self._chained("finish", points, context, models)


def _around(part: Plugin, rest: Callable[[Any], Any], context: Any) -> Any:
    return part.propose(context, rest)
