# Every task. `./bootstrap TASK` installs what one needs, then runs it.

set positional-arguments

# The sandbox's own installer, with the current directory for its home.
add_tool := "HOME=$PWD ../python/bin/python ../../images/yolo-tool.py add"

_list:
    @just --list

# Build yolo and yolo-init, in target/release
build:
    cargo build --release --locked

# Lint and test everything (as root); arguments go to each test program, and leave out the lint and `test-downloads`
test *args: base registry
    [ $# -gt 0 ] || {{ quote(just_executable()) }} test-downloads
    tests/run.sh "$@"

# The same, with every runtime's tests on every runtime
test-all: lint test-downloads testcontainers (test "--include-ignored")

# Get all that the tests of GitHub, GitLab, Go, Kubernetes and editors need
test-downloads: github gitlab go cluster-programs editors

# Run the runtimes' tests on Docker with BuildKit, rootless Podman 5 and Node 24 (as root); arguments choose other tests
test-current *args: _python
    #!/usr/bin/env bash
    set -euo pipefail
    all="--locked --workspace --exclude yolo-fuzz"
    [ $# -gt 0 ] || set -- docker:: rootless_podman:: image_has_its_tools
    cargo build $all --bins --tests
    cargo test $all --test '*' --no-fail-fast --config "target.'cfg(unix)'.runner = ['$PWD/tests/current.sh']" -- --include-ignored "$@"

lint: macos python
    cargo fmt --check
    cargo clippy --locked --workspace --all-targets -- --deny warnings
    cargo clippy --locked --workspace --bench soak --bench packages --bench picture -- --deny warnings
    shellcheck bootstrap .ci/run images/*.sh images/vm/*.sh $(grep -rl "^#!" images/rootfs) tests/*.sh tests/peers/*.sh

_python:
    test -x target/python/bin/mypy || { python3 -m venv target/python && target/python/bin/pip install --quiet mypy ruff 'py-rattler~=0.30.0'; }

# Lint and type-check the tools' installer
python: _python
    target/python/bin/ruff format --no-cache --line-length 120 --check images
    target/python/bin/ruff check --no-cache --line-length 120 images
    target/python/bin/mypy --strict --cache-dir target/python/cache images/yolo-tool.py

# Check that the launcher compiles for macOS, with rustup's target or else conda-forge's
macos:
    #!/usr/bin/env bash
    set -euo pipefail
    target=aarch64-apple-darwin own=$PWD/target/macos
    if [ ! -d "$(rustc --print target-libdir --target $target)" ]; then
        command -v micromamba >/dev/null || { echo "NOT CHECKED: macOS (rustup target add $target)" && exit; }
        [ -d "$own/conda" ] || micromamba create --quiet --yes --no-deps --prefix "$own/conda" --channel conda-forge \
            rust=1.96 rust-std-$target=1.96 "rust-std-$(rustc --print host-tuple)=1.96"
        export RUSTC=$own/conda/bin/rustc
    fi
    cargo check --locked --package yolo --target $target --target-dir "$own"

# Measure yolo beside its peers, and write the results to docs/internals/performance.md (as root)
bench *parts: base build cluster-programs
    test -x target/mitmproxy/bin/mitmdump || { python3 -m venv target/mitmproxy && target/mitmproxy/bin/pip install --quiet mitmproxy; }
    test -d target/srt/node_modules || npm install --silent --prefix target/srt @anthropic-ai/sandbox-runtime
    cargo bench --locked --package yolo-tests --bench speed -- "$@"

# Make target/base.tar, a Debian base image that needs no image registry
base:
    ./bootstrap base

# Put GitHub's published API descriptions and a current gh in target/github, for the tests
github: _python
    #!/usr/bin/env bash
    set -euo pipefail
    mkdir -p target/github && cd target/github
    unpack() { test -f "${2##*/}" || tar -xzf "$(npm pack --silent "$1")" --transform 's,.*/,,' "package/$2"; }
    unpack @octokit/graphql-schema@16 schema.graphql
    unpack @octokit/openapi@24 generated/api.github.com.json
    test -e gh || { {{ add_tool }} gh && ln -s .local/share/yolo-tool/bin/gh gh; }

# Put glab, and a library that has a call for each route of GitLab's API, in target/gitlab, for the tests
gitlab: _python
    #!/usr/bin/env bash
    set -euo pipefail
    mkdir -p target/gitlab && cd target/gitlab
    test -d node_modules || npm install --silent --ignore-scripts --prefix . @gitbeaker/core@43
    test -e glab || { {{ add_tool }} glab && ln -s .local/share/yolo-tool/bin/glab glab; }

# Put a current go in target/go, for the tests
go: _python
    #!/usr/bin/env bash
    set -euo pipefail
    mkdir -p target/go && cd target/go
    test -e conda || { {{ add_tool }} go && ln -s .local/share/yolo-tool/conda-go-* conda; }

# Put the Agent SDK, the ACP adapter and MCP's SDK in target/editors, for the tests
editors:
    test -d target/editors/node_modules || npm install --silent --ignore-scripts --omit=optional --prefix target/editors \
        @anthropic-ai/claude-agent-sdk@0.3 @agentclientprotocol/claude-agent-acp@0.49 @modelcontextprotocol/sdk@1

# Put an image registry and BusyBox in target/registry, for the tests
registry:
    #!/usr/bin/env bash
    set -euo pipefail
    mkdir -p target/registry && cd target/registry
    unpack() { apt-get download -qq -o APT::Sandbox::User=root "$1" && dpkg --fsys-tarfile "$1"_*.deb | tar -x --transform 's,.*/,,' --wildcards "*/bin/$2"; }
    test -e docker-registry || unpack docker-registry docker-registry
    test -e busybox || unpack busybox-static busybox
    rm -f ./*.deb

# Put Testcontainers and the files of a PostgreSQL image in target/testcontainers, for the tests
testcontainers: _python
    #!/usr/bin/env bash
    set -euo pipefail
    mkdir -p target/testcontainers && cd target/testcontainers
    test -d node_modules || npm install --silent --ignore-scripts --prefix . @testcontainers/postgresql@11 pg
    test -d python || ../python/bin/pip install --quiet --target python testcontainers
    test ! -e postgres.tar || exit 0
    mmdebstrap --quiet --variant=essential --include=gosu,postgresql --dpkgopt=force-unsafe-io trixie new.tar
    mv new.tar postgres.tar

# Put Kubernetes in target/cluster, for the tests
cluster-programs: _python registry
    #!/usr/bin/env bash
    set -euo pipefail
    mkdir -p target/cluster && cd target/cluster
    test ! -e bin || exit 0
    {{ add_tool }} kubernetes-{client,node,server}=1.34 etcd cni-plugins
    store=$PWD/.local/share/yolo-tool
    ln -sf "$store"/conda-cni-plugins-*/lib/cni/{host-local,loopback,ptp} "$store/bin"
    cp ../registry/docker-registry "$store/bin"
    rm -r "$store/cache"
    ln -s "$store/bin" bin

# Start a one-node cluster in private namespaces, and open a shell there as one of its users (as root)
cluster: base cluster-programs
    cargo build --locked --workspace --exclude yolo-fuzz --bins
    target/debug/cluster

# Simulate the sync at length; kill each part at many moments; then run mixed traffic, faults and floods (as root)
soak minutes="30" *parts: base build
    [ $# -gt 1 ] || YOLO_TEST_TIMES=$1 cargo test --locked --package yolo --lib -- workspace::tests::simulation workspace::tests::parity
    MINUTES=$1 cargo bench --locked --package yolo-tests --bench soak -- {{ parts }}

# Run all that CI leaves out, on the code as it is (as root). It takes most of a day, and goes on after a failure
release-check:
    #!/usr/bin/env bash
    failed=
    for recipe in test-all test-current without-guards soak fuzz; do {{ quote(just_executable()) }} $recipe || failed+=" $recipe"; done
    [ -z "$failed" ] || { echo "FAILED:$failed" && exit 1; }

# Record the README's session, and make docs/watch.svg from the real screen of `yolo watch` (as root)
picture: base
    cargo build --locked --workspace --exclude yolo-fuzz --bins --bench picture
    cargo test --locked --workspace --exclude yolo-fuzz --bench picture

# Push popular npm and PyPI packages through the proxy, and list what the secret scan refuses (as root)
packages list="tests/popular-packages.txt":
    #!/usr/bin/env bash
    set -euo pipefail
    all="--locked --workspace --exclude yolo-fuzz"
    export PACKAGES=$PWD/target/packages/$(basename "$1" .txt)
    tests/fetch-packages.sh "$1" "$PACKAGES"
    cargo build $all --bins --bench packages
    cargo test $all --bench packages

# Fuzz each parser, with cargo-fuzz
fuzz seconds="600":
    command -v cargo-fuzz >/dev/null || cargo install --locked cargo-fuzz
    export CARGO_PROFILE_RELEASE_LTO=false CARGO_PROFILE_RELEASE_STRIP=false; for target in $(cargo fuzz list); do \
        cargo fuzz run --sanitizer none $target -- -max_total_time=$1 -dict=fuzz/words.dict -malloc_limit_mb=1024 || exit; done

# Take each guard out in turn, and check that a test fails (as root, after `just test`)
without-guards *pattern:
    tests/without-guards.sh "$@"

# Make an archive for this system in target/dist
dist:
    #!/usr/bin/env bash
    set -euo pipefail
    programs=yolo
    if [ "$(uname)" = Linux ]; then programs="yolo yolo-init"; fi
    cargo build --release --locked $(printf -- '--package %s ' $programs)
    name=$(target/release/yolo --version | tr ' ' -)-$(rustc --print host-tuple)
    root=$PWD top=target/dist/$name
    rm -rf "$top" && mkdir -p "$top" && cd "$top"
    mkdir -p bin share/{bash-completion/completions,doc/yolo,fish/vendor_completions.d,man/man1,zsh/site-functions}
    for program in $programs; do cp "$root/target/release/$program" bin; done
    for link in claude incognito pull; do ln -s yolo bin/yolo-$link; done
    bin/yolo completions bash >share/bash-completion/completions/yolo
    bin/yolo completions zsh >share/zsh/site-functions/_yolo
    bin/yolo completions fish >share/fish/vendor_completions.d/yolo.fish
    bin/yolo __man share/man/man1
    cp -R "$root"/{CHANGELOG.md,LICENSE-APACHE,LICENSE-MIT,README.md,docs} share/doc/yolo
    if [ -e bin/yolo-init ]; then cp /usr/share/common-licenses/GPL-3 share/doc/yolo/LICENSE-yolo-init; fi
    tar -czf "../$name.tar.gz" -C .. "$name"
    echo "$top.tar.gz"
