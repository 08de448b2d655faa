"""Everything with an effect: sweeps, studies and files."""
