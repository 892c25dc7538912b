import argparse

from benchmarks.speed import client, real, scaling

PARTS = {
    "workers": real.workers,
    "uneven": real.uneven,
    "instant": real.instant,
    "limit": real.limit,
    "partial": real.partial,
    "campaign": real.campaign,
    "ga-nk": real.ga_nk,
    "scaling": scaling.curves,
    "wide": client.wide,
    "long": client.long,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed")
parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default the first four")
parser.add_argument("--rscript", help="an Rscript that has irace")
parser.add_argument("--seeds", type=int, default=1, help="tunings for each figure")
parser.add_argument("--tuners", nargs="+", default=real.TUNERS, help="for workers and instant")
parser.add_argument("--beside", metavar="PROGRAM", help="the cluster-tune of another release")
options = parser.parse_args()
for part in options.parts or list(PARTS)[:4]:
    if part not in PARTS:
        parser.error(f"no part '{part}'")
    print(f"\n## {part}: {PARTS[part].__doc__}", flush=True)
    for line in PARTS[part](options):
        print(line, flush=True)
