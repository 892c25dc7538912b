"""False alarms in live tunings of ACOTSP, limited by seconds, on a machine with too much to do.

    python benchmarks/loaded.py FOLDER [TUNINGS [FIRST_SEED]]

There are four slots for each core, other load comes and goes, and every second tuning is killed and
resumed. An alarm is a failed command or a withdrawn result. FOLDER keeps what each tuning said.
"""

import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq

JOB = (Path(__file__).parents[1] / "jobs/acotsp.toml").read_text()
CORES, BUDGET, SECONDS = len(os.sched_getaffinity(0)), 150, 0.2


def tune(folder: Path, seed: int, luck: random.Random, kill_after: float) -> int:
    """Its exit status. It is killed once so many runs have been charged."""
    command = ["cluster-tune", "run", "job.toml", "--out", seed, "--seed", seed, "--budget", BUDGET]
    with (folder / f"{seed}.log").open("a") as log:
        words = [*map(str, command), f"--workers={4 * CORES}"]
        tuning = subprocess.Popen(words, cwd=folder, stdout=log, stderr=log)
    load, next_change = list[subprocess.Popen[bytes]](), 0.0
    try:
        while tuning.poll() is None:
            now = time.monotonic()
            if now > next_change:
                spinners, next_change = 0 if load else 2 * CORES, now + luck.uniform(3, 12)
                stop(load)
                load += (
                    subprocess.Popen([sys.executable, "-c", "while 1: 0"]) for _ in range(spinners)
                )
            if charged(folder / str(seed)) >= kill_after:
                tuning.kill()
            time.sleep(0.2)
    finally:
        stop([tuning, *load])
    return tuning.returncode


def charged(results: Path) -> int:
    with suppress(FileNotFoundError):  # a journal goes once its rows are in the tables
        return sum(f.read_bytes().count(b'["evaluations"') for f in results.glob("journal/*.jsonl"))
    return 0


def stop(processes: list[subprocess.Popen[bytes]]) -> None:
    while processes:
        processes[-1].kill()
        processes.pop().wait()


def main(folder: Path, tunings: int = 10, first: int = 1) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "job.toml").write_text(JOB.replace("tours = 200", f"seconds = {SECONDS}"))
    print("| Seed | Exit statuses | Runs | Controls | Withdrawn |\n" + "| --- " * 5 + "|")
    for seed in range(first, first + tunings):
        luck = random.Random(seed)
        kills = [luck.uniform(0.2, 0.8) * BUDGET] * (seed % 2) + [float("inf")]
        statuses = [tune(folder, seed, luck, after) for after in kills]
        tables = (folder / str(seed) / name for name in ("evaluations", "controls", "withdrawn"))
        rows = (pq.read_table(table).num_rows if table.exists() else 0 for table in tables)
        print("", seed, statuses, *rows, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
