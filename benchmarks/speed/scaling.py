"""Speed-up on a simulated clock, on which the client's own CPU time passes too."""

from benchmarks.simulation import simulate_on
from benchmarks.simulation.executor import SimulatedExecutor
from benchmarks.speed.problems import job, sleeper

SLOTS = (4, 24, 64, 256)
LATENCY = 0.015
CASES = {
    "clois": job(["clois"]),
    "clois, budget 10,000": job(["clois"], 10_000),
    "evoca": job(["evoca"]),
    "focused-ils": job(["focused-ils"]),
    "model": job(["model"]),
}


def curves(options):
    """simulated speed-up by slots"""
    yield f"| Slots | {' | '.join(map(str, SLOTS))} |"
    for name, case in CASES.items():
        cells = []
        for slots in SLOTS:
            executor = SimulatedExecutor(sleeper(slots), slots, LATENCY, count_cpu=True)
            cells.append(f"{simulate_on(case, executor).speed_up:.1f}×")
        yield f"| {name} | {' | '.join(cells)} |"
