"""What a strategy is, and its parts. `jbo` itself exports the built-in ones."""

from jbo.strategies._base import Context, Proposal, Strategy
from jbo.strategies._design import after_design
from jbo.strategies._maximize import maximize_acquisition

__all__ = ["Context", "Proposal", "Strategy", "after_design", "maximize_acquisition"]
