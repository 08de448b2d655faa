"""Print the tables of docs/benchmarks.md. Run it from the checkout, with the `peers` extra."""

import argparse
import importlib

from benchmarks.measuring import in_new_process
from benchmarks.problems.data import NoDataError

MEASUREMENTS = {
    "yardstick": "quality",
    "wide": "quality",
    "kinds": "quality",
    "unseen": "quality",
    "harder_peers": "quality",
    "baselines": "quality",
    "rover": "quality",
    "campaigns": "quality",
    "high_dimensions": "quality",
    "gradients": "models",
    "fully_bayesian": "models",
    "knowledge_gradient": "models",
    "knowledge_beside_botorch": "models",
    "robustness": "robustness",
    "failures": "failures",
    "yardstick_speed": "speed",
    "campaign_speed": "speed",
    "comparison": "speed",
    "first_use": "first_use",
    "slowest_ask": "first_use",
    "compilation": "first_use",
    "cores": "scaling",
    "throughput": "scaling",
    "early_steps": "scaling",
    "long_runs": "scaling",
    "regression": "regression",
    "prediction_memory": "regression",
    "regression_jobs": "regression_jobs",
    "sparse_fits": "regression_jobs",
    "sparse_rows": "regression_jobs",
    "grids": "real_tables",
    "pools": "real_tables",
    "model_selection": "spaces",
    "mixture_tables": "spaces",
    "candidate_table": "spaces",
    "input_constraints": "spaces",
    "stopping": "stopping",
    "fidelity": "fidelity",
    "fidelity_beside_botorch": "fidelity",
    "costs": "fidelity",
    "early_stopping": "early_stopping",
    "report_speed": "early_stopping",
    "transfer": "transfer",
    "transfer_rivals": "transfer",
    "misleading_pasts": "transfer",
    "pretraining_speed": "transfer",
    "guesses": "transfer",
    "tuning": "tuning",
    "study_speed": "tuning",
    "large_study": "tuning",
    "storage": "workers",
    "busy_workers": "workers",
    "workers_quality": "workers",
}
ON_ONE_CORE = {
    "yardstick_speed",
    "campaign_speed",
    "compilation",
    "throughput",
    "early_steps",
    "long_runs",
    "regression",
    "study_speed",
    "large_study",
    "report_speed",
    "pretraining_speed",
}


def measure(name):
    try:
        getattr(importlib.import_module(f"benchmarks.{MEASUREMENTS[name]}"), name)()
    except NoDataError as error:
        print("Skipped:", error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=["all", *MEASUREMENTS])
    names = parser.parse_args().names
    for name in MEASUREMENTS if "all" in names else names:
        print(f"\n## {name}\n", flush=True)
        in_new_process(measure, name, cores=1 if name in ON_ONE_CORE else None)
