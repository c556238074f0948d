# The one image of every runtime. `yolo` assembles the build context (launcher/src/image/mod.rs).
# This is the main part. yolo puts one of the init-*.Dockerfile files before it, for BASE_IMAGE and the stage `init`.
# It is written for the classic builder too, and ordered so that what changes most often comes last.
# yolo shows the user each line that a step prints with `yolo-phase: ` or `yolo-warning: ` at its start.
FROM ${BASE_IMAGE}

# The certificates that the host trusts, so that the build and the agent work behind a company CA.
COPY host-ca.crt /usr/local/share/ca-certificates/host-ca.crt

# Any Debian base will do: what node:24-trixie-slim has and another lacks is added. Programs parse their CAs at each start,
# so each is listed once, and Node gets only those that it lacks. /yolo/private hides mounts from the agent.
# The headers are those that native packages of Python, Ruby and Rust most often build against.
# `apt-get update` succeeds even when it reaches no mirror, so the step checks that it got a list of packages.
RUN echo 'yolo-phase: installing Debian packages' \
 && apt='apt-get -o Acquire::Retries=3 -o Acquire::https::CAInfo=/usr/local/share/ca-certificates/host-ca.crt' \
 && $apt update \
 && { apt-cache show build-essential >/dev/null 2>&1 || { echo "The build needs the Debian mirror, and can't reach it." >&2; exit 1; }; } \
 && DEBIAN_FRONTEND=noninteractive $apt install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
      build-essential ca-certificates curl fd-find fzf git git-lfs jq less openssh-client openssh-server p11-kit \
      patchelf pkg-config procps python3 python3-dev python3-pip python3-venv ripgrep tmux tzdata unzip vim xz-utils \
      libcurl4-openssl-dev libffi-dev libmariadb-dev libpq-dev libsqlite3-dev libssl-dev libyaml-dev \
      $(command -v node >/dev/null || echo nodejs npm) \
 && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
 && update-ca-certificates \
 && cd /etc/ssl/certs \
 && awk '{ one = one $0 "\n" } /END CERT/ { if (!seen[one]++) printf "%s", one > (FILENAME ~ /^.usr.local/ ? "company" : "public"); one = "" }' \
      /usr/share/ca-certificates/*/*.crt /usr/local/share/ca-certificates/*.crt \
 && touch company && cat public company > ca-certificates.crt && rm public && mv company /etc/ssl/company.pem \
 && install -d -m 700 /yolo/private \
 && ln -s /usr/bin/fdfind /usr/local/bin/fd \
 && { id node >/dev/null 2>&1 || useradd --create-home --shell /bin/bash node; }

ENV LANG=C.UTF-8 \
    SHELL=/bin/bash \
    DISABLE_AUTOUPDATER=1 \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    NODE_EXTRA_CA_CERTS=/etc/ssl/company.pem \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt

# The host's mirrors, if it has any.
ARG NPM_MIRROR=
ARG PIP_MIRROR=
COPY package-managers.sh /usr/local/lib/yolo/
RUN echo 'yolo-phase: setting up npm, Yarn and pip' \
 && bash /usr/local/lib/yolo/package-managers.sh \
 && rm -rf /root/.npm /root/.cache /tmp/*

# Playwright, Puppeteer and Karma find a browser that is added later, and that trusts the proxy.
COPY browsers.sh /usr/local/lib/yolo/browsers.sh
RUN bash /usr/local/lib/yolo/browsers.sh
ENV PLAYWRIGHT_BROWSERS_PATH=/opt/playwright \
    PLAYWRIGHT_SKIP_BROWSER_GC=1 \
    PUPPETEER_EXECUTABLE_PATH=/usr/local/lib/yolo/browsers/chrome \
    CHROME_BIN=/usr/local/lib/yolo/browsers/chrome

# The policy's [image] packages come before Claude Code and yolo, so that a new one of those does not install them again.
ARG PACKAGES=
RUN [ -z "$PACKAGES" ] || { echo 'yolo-phase: installing the [image] packages' \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io $PACKAGES \
 && rm -rf /var/lib/apt/lists/*; }

# `yolo pull` changes this value, so that the steps from here on run again.
ARG PULLED_AT=
RUN echo 'yolo-phase: installing Claude Code' \
 && npm install --global --allow-scripts=@anthropic-ai/claude-code @anthropic-ai/claude-code@latest \
 && claude --version \
 && rm -rf /root/.npm /root/.claude /root/.claude.json

# These come after PULLED_AT, so that `yolo pull` tries again a registry that did not answer.
ARG CONDA_MIRROR=
ENV YOLO_CONDA_CHANNEL=${CONDA_MIRROR}
COPY yolo-tool.py /usr/local/bin/yolo-tool
# py-rattler is the conda project's own library, which yolo-tool uses.
RUN echo 'yolo-phase: installing gh' \
 && chmod 755 /usr/local/bin/yolo-tool \
 && python3 -m venv --without-pip /usr/local/lib/yolo-tool \
 && { pip --python /usr/local/lib/yolo-tool/bin/python install --no-cache-dir --only-binary=:all: 'py-rattler~=0.30.0' \
      || echo "yolo-warning: pip can't get py-rattler, so no toolchain can be installed. \`yolo pull\` tries again"; } \
 && if HOME=/tmp yolo-tool add gh; then cp /tmp/.local/share/yolo-tool/bin/gh /usr/local/bin && yolo-tool commands; else \
      echo "yolo-warning: can't get gh from conda-forge, so the image has Debian's old one. \`yolo pull\` tries again" \
      && apt-get update && apt-get install -y --no-install-recommends gh; fi \
 && rm -rf /var/lib/apt/lists/* /tmp/* /tmp/.local

COPY registries.sh /usr/local/lib/yolo/registries.sh
RUN echo 'yolo-phase: finding the hosts of the package registries' \
 && mkdir -p /etc/yolo/policy.d \
 && bash /usr/local/lib/yolo/registries.sh npm yarn pip conda $(command -v cargo >/dev/null && echo rust) \
      > /etc/yolo/policy.d/registries.toml \
 && bash /usr/local/lib/yolo/registries.sh distributions > /etc/yolo/distributions.toml \
 && rm -rf /var/lib/apt/lists/* /root/.npm /root/.cache /tmp/*

# Of Claude Code's managed settings, which outrank the project's and the command line's, one keeps it from deleting the
# host's old transcripts, and the hooks report what it does. A login that was made in here would be the agent's to
# read, so /login only points to `yolo login`.
ENV DISABLE_LOGIN_COMMAND=1
COPY rootfs/ /

# yolo-init comes with the libraries that it was linked against, since the host's libc may be newer than the image's.
COPY --from=init /out/ /usr/local/lib/yolo/
RUN echo 'yolo-phase: installing yolo-init' \
 && cd /usr/local/lib/yolo \
 && patchelf --set-interpreter "$PWD"/ld-*.so* yolo-init \
 && patchelf --force-rpath --set-rpath "$PWD" yolo-init \
 && ln -s "$PWD/yolo-init" /usr/local/bin/yolo-init \
 && for name in docker docker-compose; do [ -e /usr/bin/$name ] || ln -s "$PWD/containers/docker" /usr/bin/$name; done \
 && yolo-init --version

LABEL yolo=image
ENTRYPOINT ["yolo-init", "run", "--", "claude"]
CMD []
