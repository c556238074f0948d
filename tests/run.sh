#!/usr/bin/env bash
# Runs the tests and the lint. With arguments, it runs only the tests, and gives those to each test program.
set -euo pipefail
cd "$(dirname "$0")/.."
all=(--locked --workspace --exclude yolo-fuzz)

if [ "${1:-}" = --one ]; then
    # The output is held back, so that it does not mix with that of the others.
    status=0 start=$SECONDS
    case $2 in
    lint) output=$(nice just lint 2>&1) ;;
    units) output=$(cargo test "${all[@]}" --no-fail-fast --lib --bins 2>&1) ;;
    # A test that hangs would otherwise never be named.
    *) output=$(timeout 1200 cargo test "${all[@]}" --no-fail-fast --test "$2" 2>&1) ;;
    esac || status=1
    printf '%s\n== %s took %d s, with status %d\n' "$output" "$2" $((SECONDS - start)) $status
    exit $status
fi

cargo build "${all[@]}" --bins --tests
if [ $# -gt 0 ]; then
    exec cargo test "${all[@]}" --no-fail-fast -- "$@"
fi

# The tests spend much of their time waiting, so three programs run at once. While the first builds the image, the two
# lanes beside it have work that needs none. The slowest come next, so that none of them is left to run alone at the end.
names() { for source; do basename "${source%/main.rs}" .rs; done; }
mapfile -t with_no_image < <(grep -L 'Engine::\|on_every_runtime\|Cluster::' tests/tests/*.rs)
{
    echo tools lint units
    names "${with_no_image[@]}"
    echo kubernetes agents engines copy packages host planted
    names ./*/tests/*.rs ./*/tests/*/main.rs
} | xargs -n 1 | awk '!seen[$0]++' | xargs -n 1 -P 3 "$PWD/tests/run.sh" --one
