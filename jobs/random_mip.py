"""Writes the instances of highs.toml into jobs/mip: combinatorial auctions, in the LP format."""

import random
from pathlib import Path

GOODS, BIDS, INSTANCES = 30, 90, 16


def auction(name: str) -> str:
    """Accept the bids that pay the most in all, and sell no good twice.

    It rests on `random()` alone, which every Python version reproduces.
    """
    uniform = random.Random(name).random
    worth = [20 + 40 * uniform() for _ in range(GOODS)]
    sizes = [3 + int(4 * uniform()) for _ in range(BIDS)]
    bundles = [sorted(range(GOODS), key=lambda _: uniform())[:size] for size in sizes]
    prices = [round(sum(worth[g] for g in bundle) * (0.9 + 0.2 * uniform())) for bundle in bundles]
    lines = ["Maximize", "+".join(f"{price} x{b}" for b, price in enumerate(prices)), "Subject To"]
    for good in range(GOODS):
        if bids := [f"x{b}" for b, bundle in enumerate(bundles) if good in bundle]:
            lines.append("+".join(bids) + " <= 1")
    return "\n".join([*lines, "Binary", " ".join(f"x{b}" for b in range(BIDS)), "End", ""])


if __name__ == "__main__":
    for part in ("train", "test"):
        folder = Path(__file__).parent / "mip" / part
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(1, INSTANCES + 1):
            (folder / f"{number:02}.lp").write_text(auction(f"{part}/{number}"))
