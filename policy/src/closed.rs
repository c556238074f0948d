//! Hosts that programs contact by themselves, and that yolo leaves closed on purpose. An entry can still allow one, but
//! yolo never suggests that, and the user is not told of these refusals unless they read the log.

use crate::{Destination, Entry, Refusal, RefusalKind};
use std::sync::LazyLock;

const TELEMETRY: &str = "it collects telemetry, and accepts anyone's data";
const CHROMIUM: &str = "Chromium calls it by itself, and no test needs it";

const CLOSED: [(&str, &str); 20] = [
    ("mcp-proxy.anthropic.com", "its connectors reach your other accounts"),
    ("github.com:22", "git reaches GitHub over HTTPS here, where each push is checked"),
    ("statsig.anthropic.com", TELEMETRY),
    ("*.logs.datadoghq.com", TELEMETRY),
    ("*.logs.us5.datadoghq.com", TELEMETRY),
    ("browser-intake-us5-datadoghq.com", TELEMETRY),
    ("*.ingest.sentry.io", TELEMETRY),
    ("*.ingest.us.sentry.io", TELEMETRY),
    ("cafe.github.com", TELEMETRY),
    ("checkpoint.prisma.io", TELEMETRY),
    ("telemetry.nuxt.com", TELEMETRY),
    ("sparrow.cloudflare.com", TELEMETRY),
    ("dc.services.visualstudio.com", TELEMETRY),
    ("scarf.sh", TELEMETRY),
    ("telemetry.astro.build", TELEMETRY),
    ("telemetry.nextjs.org", TELEMETRY),
    ("telemetry.vercel.com", TELEMETRY),
    ("clients2.google.com", CHROMIUM),
    ("content-autofill.googleapis.com", CHROMIUM),
    ("optimizationguide-pa.googleapis.com", CHROMIUM),
];

/// The refusal for an unlisted `destination`, if it is one of these.
pub(crate) fn refusal(destination: &Destination, port: u16) -> Option<Refusal> {
    static ENTRIES: LazyLock<[(Entry, &str); CLOSED.len()]> =
        LazyLock::new(|| CLOSED.map(|(entry, why)| (entry.parse().expect("it is tested"), why)));
    let Destination::Name(name) = destination else { return None };
    let (_, why) = ENTRIES.iter().find(|(entry, _)| entry.covers(name, port))?;
    Some(Refusal::new(format!("closed on purpose, since {why}")).of_kind(RefusalKind::Routine))
}
