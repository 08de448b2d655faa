"""Numerical and pytree foundations. Nothing here knows of models, spaces or loops."""
