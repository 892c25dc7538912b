"""GA-NK's mean cost with the CLOIS paper's best calibration, and where its time goes.

python -m benchmarks.ga_nk
"""

import statistics
import time
from pathlib import Path

from cluster_tune_targets import ga_nk

from cluster_tune.formats import read_job

CLOIS = {"cr": 0.2, "mr": 0.6, "ps": 2}


def main() -> None:
    job = read_job(Path(__file__).parents[1] / "jobs/ga-nk-study.toml")
    ga_nk.prepare(job.train[0].given)  # compiles
    costs, preparing, running = [], 0.0, 0.0
    for instance in job.test:
        start = time.process_time()
        ga_nk.prepare(instance.given)
        prepared = time.process_time()
        costs.append(ga_nk.run(CLOIS, instance.given, 1))
        preparing += prepared - start
        running += time.process_time() - prepared
    count = len(costs)
    mean, error = statistics.mean(costs), statistics.stdev(costs) / count**0.5
    print(f"{count} instances: {mean:.0f} ± {error:.0f} evaluations (the paper: 488)")
    print(f"Optimum {1000 * preparing / count:.1f} ms, run {1000 * running / count:.2f} ms")


if __name__ == "__main__":
    main()
