#!/usr/bin/env bash
# Runs the tests and the lint. With arguments, it runs only the tests, and gives those to each test program.
set -euo pipefail
cd "$(dirname "$0")/.."
all=(--locked --workspace --exclude yolo-fuzz)
cargo build "${all[@]}" --bins --tests
if [ $# -gt 0 ]; then exec cargo test "${all[@]}" --no-fail-fast -- "$@"; fi

# The tests that use Docker take turns, and spend much of their time waiting. So all else runs beside them.
on_docker=() others=()
for source in */tests/*.rs */tests/*/main.rs; do
    name=$(basename "${source%/main.rs}" .rs)
    if [[ $source == tests/* ]] && grep -q 'Engine::\|on_every_runtime' "$source"; then
        on_docker+=(--test "$name")
    else
        others+=(--test "$name")
    fi
done

beside_docker() {
    local status=0
    cargo test "${all[@]}" --no-fail-fast "${on_docker[@]}" -- podman:: || status=1
    cargo test "${all[@]}" --no-fail-fast --lib --bins "${others[@]}" || status=1
    nice just lint || status=1
    return $status
}

beside_docker >target/beside-docker.log 2>&1 &
status=0
cargo test "${all[@]}" --no-fail-fast "${on_docker[@]}" -- --skip podman:: || status=1
wait $! || status=1
cat target/beside-docker.log
exit $status
