"""A stand-in for your solver: local search for a short tour through the points of a file."""

import argparse
import math
import random

parser = argparse.ArgumentParser()
parser.add_argument("instance", type=argparse.FileType())
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--move", choices=["swap", "reverse"], default="swap")
parser.add_argument("--accept", choices=["better", "annealing"], default="better")
parser.add_argument("--temperature", type=float, default=10)
parser.add_argument("--cooling", type=float, default=0.999)
options = parser.parse_args()

random.seed(options.seed)
tour = [tuple(map(float, line.split())) for line in options.instance]
length = math.inf
temperature = options.temperature if options.accept == "annealing" else 0
for _ in range(2000):
    i, j = sorted(random.sample(range(len(tour)), 2))
    changed = list(tour)
    if options.move == "swap":
        changed[i], changed[j] = tour[j], tour[i]
    else:
        changed[i : j + 1] = reversed(tour[i : j + 1])
    changed_length = sum(map(math.dist, changed, changed[1:] + changed[:1]))
    if changed_length <= length + temperature * random.expovariate(1):
        tour, length = changed, changed_length
    temperature *= options.cooling
print(f"length {length:.1f}")
