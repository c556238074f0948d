#!/bin/bash
# All that the launcher does to a branch sandbox's clone. It runs there, as the agent.
set -euo pipefail
shopt -s inherit_errexit
seed=${0%/*} branch=${YOLO_BRANCH:?}
mkdir -p ~/work
cd ~/work

# Reports an event, as Claude Code's hook of that name does.
note() { yolo-init note <<<"{\"hook_event_name\": \"$1\"}"; }

# Runs Claude Code with these arguments added to the launcher's. It carries on its last conversation, if it has one.
run_claude() {
    local claude
    mapfile -d '' claude <"$seed/claude-command"
    ! compgen -G "$HOME/.claude/projects/${PWD//[^A-Za-z0-9]/-}/*.jsonl" >/dev/null || claude+=(--continue)
    # tmux puts its own name in TERM_PROGRAM. Claude Code needs the terminal's to notify these two. With another name,
    # such as vscode, it would not ask tmux for Shift+Enter.
    case $(tmux show-environment -g TERM_PROGRAM 2>/dev/null) in
    *=iTerm.app) export TERM_PROGRAM=iTerm.app ;;
    *=ghostty) export TERM_PROGRAM=ghostty ;;
    esac
    "${claude[@]}" "$@" || true
    note SessionEnd
    # Its end leaves a shell, so that its last words can be read.
    exec bash
}

# Takes one of the actions below that run Claude Code.
start_tmux() { tmux -u new-session -d -s claude -x 120 -y 40 "$0" "$@"; }

# Prints the first pane in which Claude Code runs or is starting, if there is one.
pane_of_claude() {
    local pane terminal
    tmux list-panes -s -t claude -F '#{pane_id} #{pane_tty}' | while read -r pane terminal; do
        ! pgrep -t "${terminal#/dev/}" -f "^claude( |\$)|^/bin/bash $0 claude" >/dev/null || { echo "$pane" && break; }
    done
}

# Types the prompt into a Claude Code that runs in the pane $2, and whose state is $1.
paste_prompt() {
    local pane=$2
    # One that is starting takes a paste once it has drawn its input line.
    for _ in {1..300}; do
        ! tmux capture-pane -p -t "$pane" | grep -q '❯' || break
        sleep 0.1
    done
    tmux copy-mode -q -t "$pane"
    # The prompt takes the place of an answer to its question.
    [ "$1" != asking ] || { tmux send-keys -t "$pane" Escape && sleep 0.5; }
    # At the start of the line, an exclamation mark would make it a shell command.
    sed '1s/^!/ !/' /tmp/prompt | tmux load-buffer -b prompt -
    tmux paste-buffer -d -p -b prompt -t "$pane"
    # An Enter that arrives along with the paste is taken for part of it.
    sleep 0.5
    tmux send-keys -t "$pane" Enter
}

is_partial() { git config remote.origin.promisor >/dev/null; }

track() {
    # A commit must outlast a power cut.
    git config core.fsync committed
    git config "branch.$branch.remote" origin
    git config "branch.$branch.merge" "refs/heads/$branch"
    # What the clone starts with is safe elsewhere.
    git update-ref refs/yolo/start HEAD
    /usr/local/lib/yolo/filter.sh find
}

# Prints a repository's path, and that of each submodule in it that is checked out.
with_submodules() {
    local path
    echo "$1"
    git -C "$1" ls-files --stage -z | sed -zn 's/^160000 [^\t]*\t//p' | while IFS= read -r -d '' path; do
        [ ! -e "$1/$path/.git" ] || with_submodules "$1/$path"
    done
}

# Prints a line for each thing that exists only here: `file`, `commit`, or `ignored PATH`.
unsaved_work() {
    local tree line
    git rev-list --all --not --remotes --glob='refs/yolo/*' | sed 's/.*/commit/'
    git worktree list --porcelain | sed -n 's/^worktree //p' | while read -r tree; do
        [ -d "$tree" ] || continue
        with_submodules "$tree" | while read -r repository; do
            [ "$repository" = "$tree" ] || git -C "$repository" rev-list --all --not --remotes --tags | sed 's/.*/commit/'
            git -C "$repository" -c core.fsmonitor=false --no-optional-locks status --porcelain --no-renames -z --ignored=matching \
                --untracked-files=normal --ignore-submodules=dirty | while IFS= read -r -d '' line; do
                if [ "${line:0:2}" != '!!' ]; then
                    echo file
                elif ! can_be_rebuilt "$repository/${line:3}"; then
                    printf 'ignored %q\n' "$(realpath --no-symlinks --relative-base=. "$repository/${line:3}")"
                fi
            done
        done
    done
}

# Of a link's target, or of a file's contents. Anything else gets a line that is no digest.
digest() {
    if [ -L "$1" ]; then readlink -- "$1" | sha256sum; elif [ -f "$1" ]; then sha256sum <"$1"; else echo none; fi
}

# Whether a package manager, a build or a test makes this ignored path.
can_be_rebuilt() {
    local path=${1%/}
    # What `yolo create` brought is on the host too.
    [ ! -f .git/yolo-brought ] || ! grep -qxF "$(digest "$path")" .git/yolo-brought || return 0
    # The launcher fills these in, from tools/src/directories.rs.
    local private='@PRIVATE@' also_rebuilt='@ALSO_REBUILT@'
    [[ /$path != */@($private) && ${path##*/} != @($also_rebuilt) ]] || return 0
    case ${path##*/} in
    *.[aod] | *.so | *.class | .DS_Store) [ ! -d "$path" ] ;;
    *) [ -e "$path/CACHEDIR.TAG" ] || [ -e "$path/pyvenv.cfg" ] || [ -e "${path%/*}/CACHEDIR.TAG" ] || [ -e "${path%/*}/pyvenv.cfg" ] ;;
    esac
}

case $1 in
clone)
    GIT_TERMINAL_PROMPT=0 git clone --quiet -- "$2" .
    git switch --quiet "$branch" 2>/dev/null || git switch --quiet --create "$branch"
    track
    ;;
copy)
    # The input is three texts of the given sizes, and then a pack of the user's repository. It is one action, and ends
    # with that of `files`, since each call of a remote runtime takes a while.
    remote=$2 start=$3 filter=$4 cone=$5
    git init --quiet --object-format="$([ ${#start} = 64 ] && echo sha256 || echo sha1)"
    [ "$6" = 0 ] || head --bytes="$6" >.git/shallow
    [ "$7" = 0 ] || head --bytes="$7" >.git/info/sparse-checkout
    refs=$(head --bytes="$8" | sed -E 's/^(\w+) (.*)/update \2 \1/')
    [ -z "$remote" ] || git remote add origin -- "$remote"
    if [ -n "$filter" ]; then
        git config remote.origin.promisor true
        git config remote.origin.partialCloneFilter "$filter"
    fi
    if [ -n "$cone" ]; then
        git config core.sparseCheckout true
        git config core.sparseCheckoutCone "$cone"
    fi
    git index-pack --stdin ${filter:+--promisor} >/dev/null
    [ -z "$refs" ] || git update-ref --stdin <<<"$refs"
    GIT_TERMINAL_PROMPT=0 git -c filter.lfs.required=false checkout --quiet -B "$branch" "$start"
    track
    "$0" files || true
    ;;
# These two bring files of the user's that no commit has.
remove)
    mapfile -d '' paths
    printf '%s\0' "${paths[@]}" | xargs -0 rm -rf --
    printf '%s\0' "${paths[@]%/*}" | xargs -0 rmdir -p -- 2>/dev/null || true
    ;;
bring)
    tar --extract --touch --verbose --quoting-style=literal | while IFS= read -r path; do
        [ "$2" = ignored ] || continue
        # On the host, it may be the user's own settings that ignore it.
        mkdir -p .git/info
        git check-ignore --quiet -- "$path" || echo "/$path" >>.git/info/exclude
        digest "$path" >>.git/yolo-brought
    done
    ;;
claude) run_claude ;;
claude-with-prompt) run_claude -- "$(cat /tmp/prompt)" ;;
prompt)
    # Through a file, since tmux limits a command's length and takes a last semicolon for its own.
    cat >/tmp/prompt
    state=$(jq -r .state /run/yolo/activity/activity.json 2>/dev/null || true)
    # So that `yolo wait` waits from now on. A slash command may start no turn.
    [[ $(head --bytes=1 /tmp/prompt) == / ]] || note UserPromptSubmit
    if ! tmux has-session -t claude 2>/dev/null; then
        start_tmux claude-with-prompt
    elif pane=$(pane_of_claude) && [ -n "$pane" ]; then
        paste_prompt "$state" "$pane"
    else
        tmux new-window -t claude: "$0" claude-with-prompt
    fi
    ;;
carry-on)
    # A Pod runs this as it boots. `yolo-init note` keeps the file while Claude works, and each line is a restart since.
    working=~/.local/state/yolo-working-${YOLO_BOOT_ID:?}
    [ -f "$working" ] && echo >>"$working" && [ "$(wc -l <"$working")" -le 5 ] || exit 0
    "$0" prompt <<<"yolo: your sandbox was restarted while you worked, perhaps since it ran out of memory. Your home and the \
project's files are as you left them, but all programs were ended. Carry on."
    ;;
stopping) rm -f ~/.local/state/yolo-working-* ;;
attach)
    tmux has-session -t claude 2>/dev/null || start_tmux claude
    exec tmux -u attach-session -t claude
    ;;
shell)
    shift
    exec "${@:-bash}"
    ;;
status)
    work=$(unsaved_work)
    echo "$(grep -c ^file <<<"$work") $(grep -c ^commit <<<"$work")"
    sed -n 's/^ignored //p' <<<"$work"
    ;;
diff)
    # With an index of its own, new files are shown too, and the agent's index is left as it is.
    GIT_INDEX_FILE=$(mktemp -u) && export GIT_INDEX_FILE
    trap 'rm -f "$GIT_INDEX_FILE"' EXIT
    cp .git/index "$GIT_INDEX_FILE"
    git add --all --intent-to-add
    git --no-pager --literal-pathspecs diff --no-color --no-ext-diff --no-textconv refs/yolo/start "${@:2}"
    ;;
files)
    # This and the next come before each start, so nothing that the agent has left may hold them up.
    PATH=/usr/bin:/bin
    timeout 20 /usr/local/lib/yolo/filter.sh find || true
    timeout 20 git -c core.fsmonitor=false ls-files -z --cached --others --exclude-standard | head --bytes=64M
    ;;
read)
    PATH=/usr/bin:/bin
    # Takes pairs of a size and a path, and prints that much of each file.
    while IFS= read -r -d '' size && IFS= read -r -d '' path; do
        [ ! -f "$path" ] || head --bytes="$size" -- "$path" | tr -d '\0'
        printf '\0'
    done | head --bytes=5M
    ;;
bundle)
    is_partial || exec git bundle create --quiet - "$2"
    # The older history is not all here. Nor is it all on the host, so no object may be told as a change to an old one.
    exec git -c pack.window=0 bundle create --quiet - "$2" --not "$(git merge-base "$2" refs/yolo/start)^@"
    ;;
fetched) git update-ref refs/yolo/fetched "$2" ;;
esac
