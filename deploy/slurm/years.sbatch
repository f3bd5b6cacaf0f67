#!/bin/bash
# A job for each year, all adding to one catalogue. Submit it again to finish whatever is left.
#   sbatch deploy/slurm/years.sbatch --model BUNDLE --out CATALOGUE
#SBATCH --job-name=cloudtracks
#SBATCH --array=2002-2021%4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=1500M
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail
[[ " $* " == *" --model"[\ =]* ]] || { echo "Give --model: a bundle, or starter." >&2; exit 2; }

year=$SLURM_ARRAY_TASK_ID
exec cloudtracks scan --start "$year-01-01" --end "$year-12-31" --catch-up \
    --workers "$SLURM_CPUS_PER_TASK" --scratch "${TMPDIR:-/tmp}/cloudtracks-$UID" "$@"
