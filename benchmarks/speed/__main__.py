import argparse
import shutil

from benchmarks.speed import client, real, scaling

PARTS = {
    "workers": real.workers,
    "campaign": real.campaign,
    "instant": real.instant,
    "ga-nk": real.ga_nk,
    "scaling": scaling.curves,
    "wide": client.wide,
    "long": client.long,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed")
parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
parser.add_argument("--rscript", default=shutil.which("Rscript"), help="an Rscript that has irace")
parser.add_argument("--seeds", type=int, default=3, help="tunings for each figure of `workers`")
options = parser.parse_args()
for part in options.parts or PARTS:
    if part not in PARTS:
        parser.error(f"no part '{part}'")
    print(f"\n## {part}: {PARTS[part].__doc__}", flush=True)
    for line in PARTS[part](options):
        print(line, flush=True)
