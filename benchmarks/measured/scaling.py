"""The speed-up on many slots with SPEAR's times, on a simulated clock that counts the client's CPU.

All of the client's work stops the clock's slots from being filled here, though on a real cluster
the model is fitted in a thread of its own.
"""

import argparse
import time
from pathlib import Path

from benchmarks.measured.running_times import spear
from benchmarks.simulation import simulate_on
from benchmarks.simulation.executor import SimulatedExecutor

LATENCY = 0.02  # seconds from the end of a run until the client knows of it


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--slots", type=int, default=256)
    parser.add_argument("--days", type=float, default=10, help="the budget, in target time")
    options = parser.parse_args()
    problem = spear(options.data, seconds=options.days * 86_400)
    executor = SimulatedExecutor(problem.perform, options.slots, LATENCY, count_cpu=True)
    began = time.process_time()
    done = simulate_on(problem.job(), executor)
    (driver,) = done.drivers
    print(
        f"{done.speed_up:.0f}× on {options.slots} slots: {driver.account.spent} runs in "
        f"{done.seconds:.0f} s, with {time.process_time() - began:.0f} s of the client's CPU. "
        f"The answer's score is {problem.score(driver.answer):.3g}."
    )


if __name__ == "__main__":
    main()
