"""Strategies that are made of the parts and the plugins. `jbo` itself exports them."""
