#!/usr/bin/env bash
# The `run` of a bundle: tests, profile, tuning and comparison, into one report, within 8 minutes.
set -uo pipefail
report=$(realpath -m "${1:-report.md}")
cd "$(dirname "$0")" || exit
/sbin/ldconfig -p | grep libvulkan.so.1 >/dev/null || export LD_LIBRARY_PATH=$PWD/lib:${LD_LIBRARY_PATH:-}
export MLP_BINARY=$PWD/mlp PYTHONUNBUFFERED=1

limit=470 failed=0
left() { echo $((limit > SECONDS ? limit - SECONDS : 1)); }

# part TITLE COMMAND...
part() {
    printf '\n## %s\n\n```text\n' "$1"
    timeout "$(left)" "${@:2}" 2>&1
    local status=$?
    ((status == 0)) || failed=1
    printf '```\n\nExit status %s (124 is out of time), %s s after the start.\n' $status $SECONDS
}

{
    echo "# $(./mlp --version), $(date -u +%F), $(nproc) CPU threads"
    part Devices ./mlp devices
    part Tests ./suite --quiet
    part Profile ./mlp bench --device gpu --profile --seconds 0.3
    part 'Profile in f16' ./mlp bench --device gpu --profile --seconds 0.3 --precision f16
    part Tuning ./mlp tune --seconds $(($(left) / 4 + 1))
    # The last measurement may start at the deadline that it is given, so that is set early.
    part Comparison python3 compare.py --mlp mlp --device gpu --rounds 2 --seconds 0.2 \
        --minutes "$(($(left) * 80 / 60))e-2"
    exit $failed
} | tee "$report"
