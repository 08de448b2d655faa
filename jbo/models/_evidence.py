"""The one loss behind `fit` and a loop's refits."""

from collections.abc import Callable
from typing import Generic, TypeVar

from jax import Array

from jbo._core.coordinates import Coordinates

T = TypeVar("T")

_MAX_COORDINATES = 2048  # the solver holds their square


class Loss(Coordinates[T], Generic[T]):
    """`-log p(y | x, θ) - log p(θ)`, where θ is every `Learned` in `parts`, as one vector."""

    def __init__(self, parts: T, log_evidence: Callable[[T], Array]) -> None:
        super().__init__(parts)
        self.parts, self.log_evidence = parts, log_evidence

    def __call__(self, vector: Array) -> Array:
        parts, log_prior = self.at(vector)
        return -self.log_evidence(parts) - log_prior()

    def search_box(self) -> tuple[Array, Array]:
        """Its bounds, for a loop, which keeps the solver's curvature from step to step."""
        if self.size > _MAX_COORDINATES:
            raise ValueError(
                f"{self.size} hyperparameters are over a loop's limit of "
                f"{_MAX_COORDINATES}: fix some, or learn them first with jbo.fit"
            )
        return self.bounds()
