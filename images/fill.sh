#!/usr/bin/env bash
# Makes new copies of the host's dependencies and hooks work in the sandbox. It runs there, as the agent. Its arguments
# come in threes: a kind, a directory, and the command that installs what the lock file beside it says.
set -uo pipefail
shopt -s nullglob

say() { echo "yolo: $*" >&2; }
empty() { find "$1" -mindepth 1 -maxdepth 1 ! -name .yolo-new-copy -exec rm -rf {} +; }

# A copy works unless it has programs for another system.
node_modules() {
    local addons
    cd "$1/.." || return
    if [ -f "$1/.modules.yaml" ]; then
        # pnpm refuses a directory that was filled from another store.
        sed -i -E "s|^( *\"?storeDir\"?: \"?).*/(v[0-9]+\"?,?)$|\1$HOME/.local/share/pnpm/store/\2|" "$1/.modules.yaml"
    fi
    mapfile -d '' addons < <(find "$1" -path '*/build/Release/*.node' ! -path '*/obj.target/*' -type f -print0)
    has_foreign_program "$1" "${addons[@]}" || { rebuild_addons "${addons[@]}"; return; }
    # With no lock file it is a package of a workspace, which the install at the top fills.
    [ -n "$2" ] || return 0
    say "$1 has programs for another system, so the sandbox runs \`$2\`"
    empty "$1" && $2
}

# An addon that was compiled for the host's Node or C library may not load here.
rebuild_addons() {
    local addon package
    for addon; do
        package=${addon%/build/Release/*}
        [[ $(node -e 'process.dlopen({ exports: {} }, process.argv[1])' "$addon" 2>&1) =~ NODE_MODULE_VERSION|GLIBC|did.not.self-register|libnode ]] || continue
        say "$package was built for another Node, so the sandbox builds it again"
        (cd "$package" && if grep -q '"install"' package.json; then npm run install; else npm exec --call 'node-gyp rebuild'; fi) >/dev/null || return
    done
}

# Whether the directory $1 has a package of programs for a Mac, or one of the addons that follow was compiled there.
has_foreign_program() {
    local addon
    [ -z "$(find "$1" -maxdepth 2 -name '*darwin-*' -print -quit)" ] || return 0
    for addon in "${@:2}"; do
        [ "$(head -c 4 "$addon" | tail -c 3)" = ELF ] || return 0
    done
    return 1
}

# A copy works if the sandbox has the same version of Python. Otherwise the same versions of the packages are installed.
virtual_environment() {
    local version packages wanted
    version=$(python3 -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
    packages=("$1"/lib/*/site-packages)
    if [ -d "$1/lib/$version" ] && ! grep -qs macosx "$1/lib/$version"/site-packages/*.dist-info/WHEEL /dev/null; then
        rm -f "$1"/bin/python "$1"/bin/python3*
        python3 -m venv --without-pip "$1"
        return
    fi
    say "$1 is for another Python, so the sandbox installs the same packages for its own"
    wanted=$(python3 -I - "${packages[@]}" <<'END'
import importlib.metadata, json, sys
for package in importlib.metadata.distributions(path=sys.argv[1:]):
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        print("{vcs}+{url}@{commit_id}".format(url=origin["url"], **origin["vcs_info"]))
    elif origin:
        print("--editable " * origin.get("dir_info", {}).get("editable", False) + origin["url"])
    elif package.name != "pip":
        print(f"{package.name}=={package.version}")
END
    ) || return
    empty "$1" && python3 -m venv "$1" || return
    [ -z "$wanted" ] || "$1/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement <(echo "$wanted")
}

# pre-commit's hook names the host's Python. Without that, it looks for pre-commit in PATH.
git_hooks() {
    find "$1" -maxdepth 1 -type f -exec sed -i 's/^INSTALL_PYTHON=.*/INSTALL_PYTHON=/' {} +
}

while [ $# -ge 3 ]; do
    case $1 in
    node) node_modules "$2" "$3" ;;
    python) virtual_environment "$2" ;;
    hooks) git_hooks "$2" ;;
    esac || say "could not fill $2. Yours is untouched; the agent can install what it needs"
    rm -f "$2/.yolo-new-copy"
    shift 3
done
