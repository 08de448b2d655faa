"""A study's predictions, which stay in float64 whatever JAX's precision."""

from typing import Any

import jax
import numpy as np

from jbo._core.pytree import static
from jbo.host._on_host import fetched, on_host
from jbo.host._record import StudyRecord
from jbo.host._trials import state_of
from jbo.loop._surrogate import refitted, surrogate_of
from jbo.models._prediction import Prediction, as_values
from jbo.models._regression import predict


class PlainPrediction(Prediction):
    """Of NumPy arrays: one `column` of a prediction, or all of it."""

    _whole: Prediction
    _column: int | None = static()

    def __init__(self, whole: Prediction, column: int | None = None) -> None:
        self._set(_whole=whole, _column=column)
        self._set(mean=self._own(whole.mean), variance=self._own(whole.variance))

    @property
    def std(self) -> Any:
        return np.sqrt(self.variance)

    def quantile(self, q: Any) -> Any:
        with on_host():
            return self._own(self._whole.quantile(fetched(q)))

    def log_density(self, y: Any) -> Any:
        with on_host():
            y = np.asarray(as_values(fetched(y), np.shape(self.mean)))
            if self._column is not None:
                y = y[..., None].repeat(self._whole.mean.shape[-1], axis=-1)
            return self._own(self._whole.log_density(y))

    def _own(self, answer: Any) -> Any:
        return np.array(answer)[() if self._column is None else (..., self._column)][()]


def predicted(record: StudyRecord, x: Any, noisy: bool) -> Any:
    """One prediction of the objectives; or if they were given names, one for each name."""
    with on_host():
        models, names = refitted(state_of(record.judged, record.like)), record.like.names

        def of(role: str) -> Prediction:
            return jax.device_get(predict(surrogate_of(models, role), fetched(x), noisy=noisy))

        whole = of("objective")
        if "objectives" not in names.declared:
            return PlainPrediction(whole)
        titles = names.headings("objectives", count := len(record.like.maximize))
        found = {k: PlainPrediction(whole, i if count > 1 else None) for i, k in enumerate(titles)}
        if count := record.like.schema.constraints:
            whole, titles = of("constraint"), names.headings("constraints", count)
            found |= {name: PlainPrediction(whole, i) for i, name in enumerate(titles)}
        return found
