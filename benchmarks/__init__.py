"""jbo beside its peers. `python -m benchmarks --help` lists the measurements."""
