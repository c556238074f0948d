#!/usr/bin/env bash
# Takes each guard in guards.tsv out of a copy of the tree, and checks that its test then fails. A line there is a
# file, a sed expression, a test program and a test. The program `lib` is the launcher's own tests.
set -euo pipefail
root=$(readlink -f "$(dirname "$0")/..")
copy=$root/target/without-guards
mkdir -p "$copy/target"
find "$copy" -mindepth 1 -maxdepth 1 ! -name target -exec rm -r {} +
git -C "$root" ls-files -z | tar -C "$root" --null -T - -c | tar -C "$copy" -x --touch
ln -sf "$root"/target/{base.tar,cluster,editors,github,gitlab,go,registry} "$copy/target"
cd "$copy"

all=(--quiet --locked --workspace --exclude yolo-fuzz)
flag_for() { if [ "$1" = lib ]; then echo --lib; else echo "--test=$1"; fi; }
passes() { timeout 600 cargo test "${all[@]}" "$(flag_for "$1")" -- --include-ignored --exact "$2" >test.log 2>&1; }

# Each test must pass with its guard in place, or its failure without the guard would prove nothing.
cargo build "${all[@]}" --bins --tests
cut -f 3,4 tests/guards.tsv | sort -u | while read -r program test; do
    [[ ! $test =~ ${1:-.} ]] || passes "$program" "$test" </dev/null || { echo "FAILS WITH ITS GUARD: $test" && exit 1; }
done

status=0
while IFS=$'\t' read -r file edit program test <&3; do
    [[ $test =~ ${1:-.} ]] || continue
    sed -i -E "$edit" "$file"
    if cmp -s "$file" "$root/$file"; then
        verdict="THE EDIT DOES NOT APPLY"
    elif ! cargo build "${all[@]}" --bins "$(flag_for "$program")" 2>build.log; then
        verdict="THE EDIT DOES NOT COMPILE"
    elif passes "$program" "$test" || ! grep -q '1 failed' test.log; then
        verdict="NOT NOTICED"
    else
        verdict=noticed
    fi
    echo "$verdict: $file, by $test"
    [ "$verdict" = noticed ] || status=1
    cp "$root/$file" "$file"
done 3<tests/guards.tsv
exit $status
