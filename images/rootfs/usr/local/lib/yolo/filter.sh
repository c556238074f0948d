#!/bin/bash
# Git passes over a filter that is not set up, and would so commit the plain text of an encrypted file. This script stands in
# for each filter but LFS's. It runs the real one, and where that is missing it lets nothing new into the repository.
set -euo pipefail
known=~/.local/state/yolo-filters

# Prints git's settings for the filters that are named on standard input.
settings_for() {
    local name
    while read -r name; do
        printf '[filter "%s"]\n\trequired = true\n' "$name"
        printf "\t%s = exec $0 %s $name %%f\n" clean clean smudge smudge
    done
}

# Whether the git that has called only compares files, and stores none.
git_only_compares() {
    local words
    mapfile -d '' -s 1 words <"/proc/$PPID/cmdline"
    set -- "${words[@]}"
    while [[ ${1:-} == -* ]]; do
        case $1 in -c | -C | --git-dir | --work-tree) shift ;; esac
        shift
    done
    [[ ${1:-} =~ ^(status|diff|diff-files|diff-index|ls-files|grep|blame|describe)$ ]]
}

# Prints all that may name a filter here. There may be no repository, and any of the files may be missing.
attributes() {
    git ls-files -z --recurse-submodules -- '*.gitattributes' | xargs -0 grep -h '' --
    git ls-files -z --others --exclude-standard -- '*.gitattributes' | xargs -0 grep -h '' --
    grep -h '' .gitattributes "$(git rev-parse --git-path info/attributes)"
    git for-each-ref --count=200 --sort=-committerdate --format='%(objectname)' refs/heads refs/remotes |
        sed 's/$/:.gitattributes/' | git cat-file --batch
} 2>/dev/null

if [ "$1" = find ]; then
    mkdir -p "${known%/*}"
    set +e +o pipefail
    attributes | grep -av '^\s*#' | grep -aoP '\sfilter=\K[\w.-]+' | grep -vx lfs | sort -u | settings_for >"$known"
    exit
fi

direction=$1 name=$2 path=$3
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cat >"$scratch/input"
real=$(GIT_CONFIG_COUNT=0 git config "filter.$name.$direction" || true)
if [ -n "$real" ] && sh -c "${real//%f/\"\$1\"}" sh "$path" <"$scratch/input" >"$scratch/output" 2>"$scratch/errors"; then
    cat "$scratch/output"
    exit
fi

if [ "$direction" = smudge ]; then
    # In a session the file would reach the user, whose git would then take the stored form for their text.
    if [ -n "$real" ] && [ -z "${YOLO_BRANCH:-}" ]; then
        echo "yolo: $path can't be checked out here, since the filter $name does not work in the sandbox. Ask the user to" >&2
        exit 1
    fi
    cat "$scratch/input"
    exit
fi

# A file is unchanged if it is as git has stored it, or if the launcher has listed what the user's filter makes of it.
digest=$(sha256sum <"$scratch/input" | cut -d ' ' -f 1)
stored=$(git rev-parse --quiet --verify ":./$path" || true)
if [ -n "$stored" ] && { git cat-file blob "$stored" | cmp -s "$scratch/input" || grep -qsx "$digest $stored" /yolo/seed/filtered; }; then
    git cat-file blob "$stored"
elif git_only_compares; then
    # The text itself could be staged from a diff.
    echo "yolo: this file has changed, and the filter $name is missing. Its SHA-256 is $digest"
else
    [ -z "$real" ] || cat "$scratch/errors" >&2
    echo "yolo: $path can't be committed here. .gitattributes has it pass through the filter $name, which is missing in the" \
        "sandbox, and which may be what encrypts it. Leave the file for the user to commit. If they say that it needs no" \
        "filter: git config filter.$name.clean cat" >&2
    exit 1
fi
