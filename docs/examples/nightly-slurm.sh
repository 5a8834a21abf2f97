#!/usr/bin/env bash
# The nightly job as a Slurm array, and a job after it that merges the shards into logs/report/.
#
#   docs/examples/nightly-slurm.sh SHARDS SUITE.toml [OPTIONS OF devrun suite]
#
# Run it from a checkout that every node mounts. It waits for the night, and exits 0 only if the night is green.
# Choose the nodes as for any sbatch, for example with SBATCH_PARTITION.
set -euo pipefail

if (($# < 2)) || [[ ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 SHARDS SUITE.toml [OPTIONS OF devrun suite]" >&2
    exit 125
fi
shards=$1
shift
devrun=${DEVRUN:-bin/devrun}
logs=${DEVRUN_LOG_DIR:-logs}

# Sets .venv up once, and not on every node at the same time.
"$devrun" --version
# A shard that never starts must count as missing, and not leave last night's result in its place.
mkdir -p "$logs"
rm -rf "$logs/report"
folders=()
for shard in $(seq "$shards"); do
    rm -f "$logs/shard-$shard/latest"
    folders+=("$logs/shard-$shard/latest")
done

# TERM comes two minutes before the time limit, so that the reports are still written.
# Slurm requeues a task whose node died, and --resume then goes on from its journal.
array=$(
    sbatch --parsable --job-name=devrun-shard --array="1-$shards" --exclusive --requeue \
        --time="${SBATCH_TIMELIMIT:-6:00:00}" --signal=B:TERM@120 --output="$logs/shard-%a.out" \
        /dev/stdin "$devrun" "$logs" "$shards" "$@" <<'SHARD'
#!/usr/bin/env bash
devrun=$1 logs=$2 shards=$3
shift 3
exec "$devrun" suite --shard "$SLURM_ARRAY_TASK_ID/$shards" --night "$SLURM_ARRAY_JOB_ID" --resume \
    --history "$logs/history/$(basename "$1" .toml)" --log-dir "$logs/shard-$SLURM_ARRAY_TASK_ID" "$@"
SHARD
)

status=0
sbatch --wait --job-name=devrun-report --dependency="afterany:${array%%;*}" --output="$logs/report.out" \
    /dev/stdin "$devrun" report "${folders[@]}" --out "$logs/report" <<'REPORT' || status=$?
#!/usr/bin/env bash
exec "$@"
REPORT
cat "$logs/report.out"
exit "$status"
