"""Writes random 3-SAT instances for minisat.toml: `python jobs/random_cnf.py jobs/cnf`.

At 4.26 clauses a variable, about half of them are satisfiable and they are at their hardest.
"""

import argparse
import random
from pathlib import Path

CLAUSES_PER_VARIABLE = 4.26


def formula(name: str, variables: int) -> str:
    """DIMACS text. It rests on `random()` alone, which every Python version reproduces."""
    uniform = random.Random(name).random
    clauses = round(CLAUSES_PER_VARIABLE * variables)
    lines = [f"p cnf {variables} {clauses}"]
    for _ in range(clauses):
        signs: dict[int, int] = {}
        while len(signs) < 3:
            signs[1 + int(uniform() * variables)] = 1 if uniform() < 0.5 else -1
        lines.append(" ".join(str(sign * variable) for variable, sign in signs.items()) + " 0")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets the folders train and test")
    parser.add_argument("--count", type=int, default=16, help="instances in each (default 16)")
    parser.add_argument("--variables", type=int, default=165, help="at least 3 (default 165)")
    options = parser.parse_args()
    if options.variables < 3:
        parser.error("a clause needs 3 variables")
    for part in ("train", "test"):
        (options.folder / part).mkdir(parents=True, exist_ok=True)
        for number in range(1, options.count + 1):
            name = f"{part}/{number:02}.cnf"
            (options.folder / name).write_text(formula(name, options.variables))


if __name__ == "__main__":
    main()
