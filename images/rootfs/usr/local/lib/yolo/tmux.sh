#!/bin/bash
# Runs Claude Code in tmux in a branch sandbox, and lets the user in. It runs there, as the agent.
set -euo pipefail
shopt -s inherit_errexit
mkdir -p ~/work
cd ~/work

# Reports an event, as Claude Code's hook of that name does.
note() { yolo-init note <<<"{\"hook_event_name\": \"$1\"}"; }

# Runs Claude Code with these arguments added to the launcher's. It carries on its last conversation, if it has one.
run_claude() {
    local claude
    mapfile -d '' claude </yolo/seed/claude-command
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

case $1 in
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
esac
