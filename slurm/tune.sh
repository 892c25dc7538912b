#!/usr/bin/env bash
# Tunes on every CPU of a SLURM allocation, and requeues itself near the time limit.
#
#   sbatch [sbatch options] slurm/tune.sh [JOB] [options of `cluster-tune run`]
#   sbatch --nodes=4 --exclusive --time=12:00:00 slurm/tune.sh job.toml --budget 20000
#   sbatch [sbatch options] slurm/tune.sh test|ablate DIR [options]
#
# JOB defaults to jobs/ga-nk.toml. See docs/clusters.md.
#
#SBATCH --job-name=cluster-tune
#SBATCH --signal=B:USR1@30
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -euo pipefail
trap '' USR1 # the warning of the time limit would kill us before cluster-tune listens for it

fail() { echo "tune.sh: $*" >&2; exit 2; }

# sbatch runs a copy of this script, and only SLURM knows where the original lies.
submitted=$(scontrol show job "${SLURM_JOB_ID:-none}" 2>/dev/null | sed -n 's/^ *Command=//p') || true
checkout=
for folder in "$(dirname "$0")/.." "${submitted%%tune.sh*}.." "${SLURM_SUBMIT_DIR:-.}"; do
    if [[ -f $folder/slurm/tune.sh ]]; then checkout=$(cd "$folder" && pwd); break; fi
done

if ! program=$(command -v cluster-tune); then
    program=$checkout/.venv/bin/cluster-tune
    [[ $checkout && -x $program ]] || fail "cluster-tune was not found." \
        "Activate its environment before sbatch, or run \`make\` in ${checkout:-the checkout} to create .venv."
fi

if [[ ${1:-} =~ ^(run|test|ablate)$ && $# -gt 1 ]]; then command=$1; shift; else command=run; fi
if [[ $# == 0 || $1 == -* ]]; then
    [[ $checkout ]] || fail "jobs/ga-nk.toml was not found. Name a job: sbatch tune.sh JOB"
    set -- "$checkout/jobs/ga-nk.toml" "$@"
fi

# With exec, SLURM's signals reach cluster-tune, and its exit status is the job's.
exec "$program" "$command" "$@"
