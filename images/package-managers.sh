#!/usr/bin/env bash
# A step of the image's build. It makes the package managers work for a user with no root, whichever version of a
# toolchain a project gets later. NPM_MIRROR and PIP_MIRROR are the host's registries, or empty.
set -euo pipefail

# The launcher copies this into the sandbox's home at each start.
home=/usr/local/lib/yolo/home
mkdir -p $home/.local/{bin,lib/node_modules,share/aclocal} /etc/yolo
ln -s /usr/share/aclocal/pkg.m4 $home/.local/share/aclocal

if [ -n "$NPM_MIRROR" ] && [ "$NPM_MIRROR" != "$(npm config get registry)" ]; then
    npm config set --global registry "$NPM_MIRROR"
    # Every other npm, pnpm and Bun read the first, and Yarn 2 and later the second.
    printf '# yolo wrote this for your mirror\n%s\n' "registry=$NPM_MIRROR" >$home/.npmrc
    printf '# yolo wrote this for your mirror\n%s\n' "npmRegistryServer: \"$NPM_MIRROR\"" >$home/.yarnrc.yml
fi
registry=$(npm config get registry)
command -v yarn >/dev/null || npm install --global yarn

# `corepack enable` writes beside corepack, so that looks like a global install of the agent's.
if npm install --global --prefix /usr/local/lib/yolo/corepack corepack; then
    ln -s /usr/local/lib/yolo/corepack/lib/node_modules/corepack $home/.local/lib/node_modules
    cp --no-dereference /usr/local/lib/yolo/corepack/bin/corepack $home/.local/bin
else
    echo "yolo-warning: your npm registry has no corepack" >&2
fi

# node-gyp downloads Node's headers unless its cache has them, with a layout that is as new as its own.
headers=$home/.cache/node-gyp/$(node -p process.versions.node)
mkdir -p "$headers"
ln -s "$(node -p 'path.join(process.execPath, "../../include")')" "$headers"
echo 999 >"$headers/installVersion"

if [ -n "$PIP_MIRROR" ]; then pip config --global set global.index-url "$PIP_MIRROR"; fi
# Without root, pip installs into the home, where it can break nothing of Debian's.
rm -f /usr/lib/python3*/EXTERNALLY-MANAGED
ln -sf /usr/bin/python3 /usr/local/bin/python

# yolo-init gives the agent each of these that is not set. `~` is its home.
cat >/etc/yolo/environment <<END
ACLOCAL_PATH=~/.local/share/aclocal
COREPACK_ENABLE_DOWNLOAD_PROMPT=0
COREPACK_NPM_REGISTRY=${registry%/}
DENO_NO_UPDATE_CHECK=1
DENO_TLS_CA_STORE=system
DOTNET_CLI_TELEMETRY_OPTOUT=1
DOTNET_NOLOGO=1
GEM_HOME=~/.local/share/gem
GH_NO_UPDATE_NOTIFIER=1
GH_TELEMETRY=0
GIT_CONFIG_SYSTEM=/etc/gitconfig
GLAB_CHECK_UPDATE=false
GLAB_SEND_TELEMETRY=false
GOPATH=~/.local/share/go
NPM_CONFIG_PREFIX=~/.local
PNPM_HOME=~/.local/share/pnpm
UV_LINK_MODE=copy
END
# Many mirrors leave out the registry's signatures, and corepack would then refuse every download.
if signatures=$(npm view pnpm@latest dist.signatures) && [ -z "$signatures" ]; then
    echo COREPACK_INTEGRITY_KEYS=0 >>/etc/yolo/environment
fi

# A login shell would drop the project's tools from PATH.
# shellcheck disable=SC2016 # it is for /etc/profile to expand
sed -i 's/^\( *\)PATH=\(.*\)/\1PATH=${PATH:-\2}/' /etc/profile

# conda-forge's Go and Ruby call the C compiler by the names that it had where they were built.
for program in ar as c++ cc cpp g++ gcc gcc-ar gcc-nm gcc-ranlib ld nm objcopy objdump pkg-config ranlib strip; do
    ln -s "/usr/bin/$program" "/usr/local/bin/$(uname -m)-conda-linux-gnu-$program"
done

mkdir -p /etc/ssl/certs/java
trust extract --overwrite --format=java-cacerts --filter=ca-anchors --purpose=server-auth /etc/ssl/certs/java/cacerts
chmod 644 /etc/ssl/certs/java/cacerts
