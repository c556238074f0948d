# Edits a container's config.json, or the process of a `docker exec`, to fit the sandbox.
$sandbox[0] as {$variables, $limits} |

def adapt_process:
    # A variable that names the image's own copy of the public CAs is replaced. Any other value is the user's choice.
    .env = [(.env // [])[] | select((split("=")[0] | in($variables)) and test("=/etc/(ssl|pki)/|/cacert.pem$") | not)]
    | [.env[] | split("=")[:1]] as $own
    | .env += [$variables | delpaths($own) | to_entries[] | "\(.key)=\(.value)"]
    # A container that asks for more than the sandbox has would not start.
    | .rlimits[]? |= (($limits[.type] // infinite) as $most | (.soft, .hard) |= ([., $most] | min));

if has("ociVersion") | not then adapt_process else
    .process |= adapt_process
    # The sandbox's /sys is read-only, so the kernel would refuse a privileged container a writable one.
    | (.mounts[] | select(.type == "sysfs") | .options) |= . - ["rw"] + ["ro"]
    | if any(.mounts[]; .destination == "/dev" and .type == "tmpfs") then
        .mounts += [{destination: "/dev/yolo", source: "/run/trust", type: "bind", options: ["bind", "ro"]}]
    else .process.env -= [$variables | to_entries[] | "\(.key)=\(.value)"] end
end
