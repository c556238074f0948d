#!/usr/bin/env bash
# Prints a policy file with the hosts that package managers download from, by asking each of them. The arguments name
# them: the image's build asks its own, and `yolo-tool` each that it installs.
# A registry that does not answer causes a warning, which yolo shows to the user. Its configured host is still listed.
set -euo pipefail

# The package managers are asked side by side, so this is also the longest that the script waits.
seconds_allowed=45

# Prints a download's URL and the one that it ends at, because mirrors often redirect to a storage host.
download_urls() {
    echo "$1"
    curl --silent --show-error --location --retry 2 --connect-timeout 10 --output /dev/null \
        --write-out '%{url_effective}\n' "$1"
}

# Each of the next functions prints its configured URL even if the registry does not answer.

npm_urls() {
    local url
    export npm_config_update_notifier=false
    npm config get registry
    url=$(npm view --fetch-retries=2 --fetch-retry-mintimeout=500 --fetch-retry-maxtimeout=2000 semver dist.tarball)
    download_urls "$url"
}

yarn_urls() {
    yarn --silent config get registry
}

pip_urls() {
    local url
    COLUMNS=1000 pip download --help | sed -n 's/.*--index-url.*(default \([^)]*\)).*/\1/p' | grep .
    url=$(PIP_BREAK_SYSTEM_PACKAGES=1 pip install --quiet --disable-pip-version-check --retries 2 --dry-run \
        --ignore-installed --no-deps --report - six | jq --raw-output '.install[0].download_info.url')
    download_urls "$url"
}

# These two know nothing of pip's mirror.
uv_urls() { PIP_CONFIG_FILE=/dev/null pip_urls; }
poetry_urls() { uv_urls; }

conda_urls() {
    yolo-tool channel
}

# It says where it downloads from as it does that.
deno_urls() {
    NO_COLOR=1 DENO_DIR=$PWD timeout 30 deno info jsr:@std/path 2>&1 | grep -oE 'https://[^/ ]+' | grep -v 'deno\.com$'
}

dotnet_urls() {
    HOME=$PWD dotnet nuget list source --format short | sed -n 's/^E[A-Z]* //p'
}

go_urls() {
    go env GOPROXY | tr ',|' '\n'
    go env GOSUMDB | sed -E '/^off$/d; s|.* ||; t; s|\+.*||; s|^|https://|'
}

ruby_urls() {
    gem sources
    # Bundler gets the default source's index from a second host.
    ruby -r bundler -r bundler/fetcher -e 'fetcher = Bundler::Fetcher::Base.allocate
        fetcher.define_singleton_method(:remote_uri) { Gem.sources.sources.first.uri }
        puts fetcher.fetch_uri'
}

maven_urls() {
    echo '<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version></project>' >pom.xml
    mvn --batch-mode --offline -X validate | sed -n '/Repositories/p' | grep -o 'https\?://[^ ,)]*'
}

gradle_urls() {
    touch settings.gradle
    echo 'repositories { [mavenCentral(), gradlePluginPortal(), google()].each { println it.url } }
          println wrapper.distributionUrl' >build.gradle
    gradle --quiet --offline --no-daemon
}

# Cargo has no stable command that prints its registry. A fetch names it, in a directory's name or in an error.
rust_urls() {
    local config=${CARGO_HOME:-$HOME/.cargo}/config.toml status=0
    mkdir home
    if [ -f "$config" ]; then cp "$config" home; fi
    cargo init --quiet --vcs none --name probe
    echo 'itoa = "1"' >>Cargo.toml
    CARGO_HOME=$PWD/home CARGO_NET_RETRY=1 CARGO_HTTP_TIMEOUT=10 cargo fetch --quiet 2>errors || status=$?
    cat errors >&2
    sed -nE 's|.*failed to .* from .(https?://[^/]+).*|\1|p' errors
    # Cargo names an index's directory HOST-HASH.
    find home/registry/index -mindepth 1 -maxdepth 1 -type d -printf '%f\n' | sed 's|\(.*\)-.*|https://\1|'
    jq --raw-output .dl home/registry/index/*/config.json
    return "$status"
}

# The image's own mirrors, and those from which LXC's installers get the other usual bases of images.
distributions_urls() {
    # shellcheck disable=SC2016 # this is apt's own field
    apt-get indextargets --no-release-info --format '$(REPO_URI)'
    apt-get update -qq >&2
    apt-get download -qq -o APT::Sandbox::User=root lxc-templates >&2
    dpkg --fsys-tarfile lxc-templates_*.deb | tar -xO ./usr/share/lxc/templates/lxc-{alpine,debian,ubuntu} |
        grep -oP 'MIRROR(_URL)?(=.?|:-)\Khttps?://[a-z.-]+'
}

export -f download_urls {conda,deno,distributions,dotnet,go,gradle,maven,npm,pip,poetry,ruby,rust,uv,yarn}_urls

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

managers=("$@")

declare -A process_of
for manager in "${managers[@]}"; do
    mkdir "$scratch/$manager"
    env --chdir="$scratch/$manager" timeout --kill-after=2 "$seconds_allowed" \
        bash -euo pipefail -c "${manager}_urls" >"$scratch/$manager.urls" &
    process_of[$manager]=$!
done

failed=
for manager in "${managers[@]}"; do
    wait "${process_of[$manager]}" || failed+="${failed:+, }$manager"
done
if [ -n "$failed" ]; then
    echo "yolo-warning: could not learn all the download hosts of $failed, because a registry did not answer." \
        "The configured registries are allowed, but a download from another host will be refused." \
        "\`yolo pull\` tries again" >&2
fi

entries=$(sed -nE 's|^https?://([^/]*@)?([^/]+).*|    "\2",|p' "$scratch"/*.urls | sed '/"localhost:/d' | sort --unique)
printf '# Where the package managers download from.\n[network]\nregistries = [\n%s\n]\n' "$entries"
