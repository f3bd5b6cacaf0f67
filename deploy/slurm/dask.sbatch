#!/bin/bash
# One scan over several nodes, through Dask. Submit it again to finish whatever is left.
#   sbatch deploy/slurm/dask.sbatch --start 2002-01-01 --end 2021-12-31 --model BUNDLE --out CATALOGUE
#SBATCH --job-name=cloudtracks
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=1500M
#SBATCH --time=24:00:00
#SBATCH --no-kill
#SBATCH --requeue
set -euo pipefail
[[ " $* " == *" --model"[\ =]* ]] || { echo "Give --model: a bundle, or starter." >&2; exit 2; }

# Dask runs what it is sent, and other users share the network. So it gets a key, in a folder all nodes see.
keys=$(mktemp -d "$SLURM_SUBMIT_DIR/.dask-XXXXXX")
trap 'jobs -p | xargs -r kill; rm -rf "$keys"' EXIT
openssl req -x509 -newkey rsa:2048 -nodes -days 60 -subj /CN=dask \
    -keyout "$keys/key" -out "$keys/certificate" 2>/dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$keys/certificate
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$keys/certificate"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$keys/key"
done
export DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=300s

address=tls://$SLURMD_NODENAME:${DASK_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
private=(--no-dashboard --dashboard-address 127.0.0.1:0)
dask scheduler --host "$address" "${private[@]}" &
# A thread holds a granule while it downloads. A process for each core computes.
srun --no-kill --kill-on-bad-exit=0 --cpus-per-task "$SLURM_CPUS_PER_TASK" \
    dask worker "$address" --nthreads $((SLURM_CPUS_PER_TASK + 8)) "${private[@]}" &
cloudtracks scan --scheduler "$address" --catch-up "$@"
