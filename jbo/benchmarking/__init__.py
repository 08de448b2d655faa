"""Every strategy on every problem, as a few sweeps."""
