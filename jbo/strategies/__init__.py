"""What to try next. `BayesOpt`, `TrustRegion` and `RandomSearch` are exported by `jbo` itself."""

from jbo.strategies._base import Context, Proposal, Strategy

__all__ = ["Context", "Proposal", "Strategy"]
