#!/usr/bin/env bash
# Tunes on every CPU of a SLURM allocation, and requeues itself near the time limit.
#
#   sbatch [sbatch options] tune.sh [JOB] [options of `cluster-tune run`]
#   sbatch --nodes=2 --exclusive --time=12:00:00 tune.sh --budget 5000
#   sbatch [sbatch options] tune.sh test|ablate DIR [options]
#
# JOB defaults to the job.toml beside this script. Add your site's partition and account here:
#
#SBATCH --job-name=cluster-tune
#SBATCH --signal=B:USR1@30
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -euo pipefail
trap '' USR1 # the warning of the time limit would kill us before cluster-tune listens for it

# Load here the modules that your target needs.

if [[ ${1:-} =~ ^(run|test|ablate)$ && $# -gt 1 ]]; then command=$1; shift; else command=run; fi
if [[ $# == 0 || $1 == -* ]]; then
    # sbatch runs a copy of this script, and only SLURM knows where the original lies.
    submitted=$(scontrol show job "${SLURM_JOB_ID:-none}" 2>/dev/null | sed -n 's/^ *Command=//p') || true
    for job in "$(dirname "$0")/job.toml" "${submitted%%tune.sh*}job.toml" job.toml; do
        if [[ -f $job ]]; then break; fi
    done
    set -- "$job" "$@"
fi

# With exec, SLURM's signals reach cluster-tune, and its exit status is the job's.
exec @PYTHON@ -P -m cluster_tune "$command" "$@"
