#!/bin/bash
# Prepares the image for browsers that are added later, by `[image]` or `[tools]`. It runs as root, at the build.
set -euo pipefail
shopt -s inherit_errexit
commands=/usr/local/lib/yolo/browsers playwright=/opt/playwright

# Browsers take their CAs from a module of NSS. p11-kit's module reads the system's bundle, to which yolo-init adds the
# proxy's CA. The diversion keeps it in place when NSS is installed. Firefox may bring its own NSS, so it is told too.
trust_module=$(dpkg --listfiles p11-kit-modules | grep '/p11-kit-trust\.so$')
nss_module=${trust_module%/pkcs11/*}/libnssckbi.so
# Beside its old place, ldconfig would link to NSS's module again.
dpkg-divert --quiet --local --rename --divert /usr/local/lib/yolo/libnssckbi.so.unused --add "$nss_module"
ln -s "$trust_module" "$nss_module"
mkdir -p /etc/firefox/policies
echo "{\"policies\": {\"SecurityDevices\": {\"System CAs\": \"$trust_module\"}}}" >/etc/firefox/policies/policies.json

# Chromium's own sandbox needs user namespaces, which the agent does not have. Its own calls to Google would fill the
# log with refusals, so they go to a closed port.
mkdir -p /etc/chromium.d
cat >/etc/chromium.d/yolo <<'END'
CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox --gaia-url=http://localhost:1 --component-updater=url-source=http://localhost:1"
END

# What the test tools start. It is one script under several names, and says what to do if its program is missing.
mkdir -p $commands
cat >$commands/chrome <<'END'
#!/bin/bash
fail() { echo "yolo: $*" >&2 && exit 127; }
run() { command -v "$1" >/dev/null && exec "$1" "${@:3}" || fail "$1 is not in this sandbox. $2"; }
case "${0##*/} $*" in
firefox* | pw_run.sh*)
    fail "Playwright's Firefox and WebKit are its own builds, which this sandbox lacks. Use its chromium project alone" \
        "(--project=chromium), or see \"Browsers and their drivers\" in yolo's docs/reference/tools.md"
    ;;
ffmpeg*) run ffmpeg 'Add ffmpeg = "*" to [tools] in .yolo.toml' "$@" ;;
# Puppeteer has one variable for both of its browsers.
*' --profile '*) run firefox 'Add firefox = "*" to [tools] in .yolo.toml' "$@" ;;
# Older tools ask for a mode that Chromium no longer has.
*) run chromium 'The next start has it, if the project depends on Playwright, Puppeteer or Cypress by then. Or add chromium = "*" to [tools] in .yolo.toml' "${@/#--headless=old/--headless}" ;;
esac
END
chmod 755 $commands/chrome

link() { mkdir -p "${1%/*}" && ln -s $commands/chrome "$1"; }
link /opt/google/chrome/chrome

# Playwright has no setting for a browser's path. Each release looks in a directory such as chromium-1200, so there is
# one for every revision, with room for some years. The marks tell Playwright that it has nothing to fetch or check.
add_to_playwright() {
    local name=$1 first=$2 last=$3 path
    for path in "${@:4}"; do link "$commands/playwright-$name/$path"; done
    touch --date 2100-01-01 "$commands/playwright-$name"/{INSTALLATION_COMPLETE,DEPENDENCIES_VALIDATED}
    # Older releases write the first one again.
    chmod 666 "$commands/playwright-$name/INSTALLATION_COMPLETE"
    seq -f "$playwright/$name-%g" "$first" "$last" |
        TARGET=$commands/playwright-$name perl -lne 'symlink $ENV{TARGET}, $_ or die "$_: $!"'
}
install -d -m 1777 $playwright
add_to_playwright chromium 1000 1600 chrome-linux{,64,-arm64}/chrome
add_to_playwright chromium_headless_shell 1140 1600 chrome-linux/headless_shell \
    chrome-headless-shell-linux{64,-arm64}/chrome-headless-shell
add_to_playwright ffmpeg 1000 1050 ffmpeg-linux
add_to_playwright firefox 1300 2000 firefox/firefox
add_to_playwright webkit 1600 3400 pw_run.sh
# A release that does not know this Debian asks for these.
for name in webkit_ubuntu20.04_{x64,arm64}_special; do add_to_playwright "$name" 2092 2092 pw_run.sh; done
