//! Joins the scan to the policy: a scanner is made from one, and a finding becomes a refusal.

use crate::{Policy, Refusal, RefusalKind};
use std::collections::BTreeSet;
use yolo_secrets::{Finding, Scanner};

/// The refusal of a request lists at most this many matches, because it is one line in the log.
const MAX_LISTED: usize = 100;

impl Policy {
    /// A scanner with this policy's patterns and waivers. `held` are the values of the proxy's credentials.
    pub fn scanner<'a>(&self, held: impl IntoIterator<Item = &'a str>) -> Scanner {
        let tables = || self.layers.iter().map(|layer| &layer.content.secrets);
        let patterns = tables().flat_map(|secrets| secrets.patterns.clone()).collect();
        let waived = tables().flat_map(|secrets| secrets.waive.clone()).collect();
        Scanner::new(patterns, held, waived)
    }
}

impl Refusal {
    /// `place` is a part of a request, such as "the body".
    pub fn for_finding(place: &str, finding: Finding) -> Self {
        Self::for_findings(&[(place, finding)])
    }

    /// One refusal for what was found in several parts of a request.
    pub fn for_findings(findings: &[(&str, Finding)]) -> Self {
        let all = findings.iter().flat_map(|(place, finding)| finding.matches.iter().map(move |found| (place, found)));
        let listed: Vec<_> = all.clone().take(MAX_LISTED).collect();
        let mut reasons = Vec::new();
        let mut permit = None;
        for (place, found) in &listed {
            // Most parts of a request have only one line.
            let line = found.line.filter(|line| *line > 1).map(|line| format!(" at line {line}")).unwrap_or_default();
            reasons.push(format!("{place} has {} in it{line}", found.kind.name()));
        }
        if all.count() > MAX_LISTED {
            reasons.push(format!("only the first {MAX_LISTED} matches are listed"));
        }
        if let Some(line) = waiver_line(listed.iter().filter_map(|(_, found)| found.fingerprint.as_deref())) {
            let condition = if listed.len() == 1 { "it is no secret" } else { "none is a secret" };
            permit = Some(format!("if {condition}, add this under [secrets] in the policy: {line}"));
        }
        if let Some((place, cause)) = findings.iter().find_map(|(place, finding)| Some((place, finding.unscannable?))) {
            reasons.push(format!("{place} can't be scanned for secrets: {cause}"));
            permit = Some("add the host to [network] passthrough in the policy".to_owned());
        }
        Self { permit, ..Self::new(reasons.join("; ")) }.of_kind(RefusalKind::Secret)
    }
}

/// The line of a policy file that waives these, if there are any.
pub fn waiver_line<'a>(fingerprints: impl Iterator<Item = &'a str>) -> Option<String> {
    let distinct = Vec::from_iter(BTreeSet::from_iter(fingerprints));
    (!distinct.is_empty()).then(|| format!("waive = {distinct:?}"))
}
