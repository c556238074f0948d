#!/bin/bash
# Packs and unpacks what the host keeps of a disk that an engine's `prune` could delete. It runs in the sandbox, as the agent.
set -euo pipefail
shopt -s dotglob nullglob
# The agent's own programs come first in its PATH.
PATH=/usr/bin:/bin

# Status 1 says that a file has changed meanwhile. The next archive has it.
pack() { tar --create --ignore-failed-read --warning=none "$@" || [ $? = 1 ]; }

# Prints the directories of dependencies and builds, unless git has something there.
remakeable() {
    local path
    find . \( "${left_out[@]}" \) -prune -o -name node_modules -prune -print0 -o \( -name pyvenv.cfg -o -name CACHEDIR.TAG \) -printf '%h\0' |
        while read -r -d '' path; do
            [[ $path == . || $path == *$'\n'* || -e $path/.git || -n $(git -C "$path" ls-files 2>/dev/null | head -n 1) ]] || echo "$path"
        done
}

left_out=(-false)
for pattern in "${@:4}"; do left_out+=(-o -path "./$pattern"); done

case $1 in
# Docker notes each layer's size, so this need not walk them.
size-of-images)
    cd ~/.local/share/yolo-containers 2>/dev/null || exit 0
    { du --summarize --bytes programs && awk 1 docker/image/*/layerdb/sha256/*/size /dev/null; } | awk '{ all += $1 } END { printf "%.0f", all }'
    ;;
# Packs each entry of the directory $2 in which anything has changed since the boot, or each if $3 is `all`. The other arguments are
# patterns of paths to leave out.
new)
    cd "$2" 2>/dev/null || exit 0
    list() { find "$entry" -xdev \( "${left_out[@]}" \) -prune -o "$@" 2>/dev/null || true; }
    for entry in ./*; do
        if [[ $3 == all || -n $(list -cnewer /run/yolo/watch -print -quit) ]]; then list -print0; fi
    done | pack --format=gnu --mode=u+rwX --no-recursion --null --files-from -
    ;;
# Fills the directory $2, unless the disk has its files already.
unpack)
    mkdir -p "$2"
    [ -n "$(ls -A "$2")" ] || tar --extract --warning=none --directory "$2"
    ;;
# Packs the home as archive $2, but for the paths after $3. If $3 is an earlier archive, it has only what has changed since, and
# nothing is printed if that is nothing.
home)
    cd
    notes=/tmp/.yolo-archives
    mkdir -p $notes
    rm -f "$notes/$2"
    if [ -n "$3" ]; then
        cp "$notes/$3" "$notes/$2"
        [ -n "$(find . \( "${left_out[@]}" \) -prune -o -cnewer "$notes/$3.time" -print -quit 2>/dev/null)" ] || exit 0
    fi
    find $notes -type f ! -name "$2" ! -name "$3" ! -name "$3.time" -delete
    # Files' times are coarse.
    touch --date='-0.1 seconds' "$notes/$2.time"
    pack --sparse --format=posix --listed-incremental="$notes/$2" --anchored --no-wildcards \
        --exclude-from <(printf './%s\n' "${@:4}" && remakeable 2>/dev/null) .
    ;;
unpack-home) tar --extract --incremental --same-permissions --warning=none --directory ~ ;;
# The shell spares itself.
end-all) kill -KILL -1 2>/dev/null || true ;;
esac
