"""Where a plugin changes the prior that is fitted."""

from typing import NamedTuple

from jbo._core.learned import Defaults
from jbo._core.pytree import Pytree
from jbo.learning._observations import Observations, Output
from jbo.models import Model


class Draft(NamedTuple):
    """The prior of one output, in the making."""

    model: Model
    is_default: bool  # or else the user has chosen the model
    defaults: Defaults
    output: Output
    observations: Observations


class PriorHooks(Pytree):
    def draft(self, draft: Draft) -> Draft:
        """Change its `model`, or the `defaults` that its `None`s are about to become."""
        return draft

    def prior(self, draft: Draft) -> Draft:
        """Change its `model`, once they have."""
        return draft
