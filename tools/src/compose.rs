//! Reads which ports a Compose file publishes.

use crate::formats;
use std::{collections::HashMap, ops::RangeInclusive, path::Path};
use yaml_rust2::Yaml;

/// A longer value can't be part of a port's line, so its variable counts as unset.
const MAX_VALUE_BYTES: usize = 64;

type Variables = HashMap<String, String>;

pub fn is_compose_file(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let Some(stem) = name.strip_suffix(".yaml").or(name.strip_suffix(".yml")) else { return false };
    stem.split(['.', '-', '_']).any(|word| word == "compose")
}

/// The host's TCP ports that a Compose file publishes. There are none if it can't be read within bounds.
pub fn published(text: &str, variables: &Variables) -> Vec<RangeInclusive<u16>> {
    let documents = formats::yaml_documents(text).unwrap_or_default();
    let services = documents.iter().filter_map(|document| document["services"].as_hash()).flat_map(|all| all.values());
    let ports = services.filter_map(|service| field(service, "ports")?.as_vec()).flatten();
    ports.filter_map(|port| host_side(port, variables)).collect()
}

/// A mapping's own value for `key`, or else one that it has merged in with `<<`.
fn field<'a>(mapping: &'a Yaml, key: &str) -> Option<&'a Yaml> {
    mapping.as_hash()?;
    let merged = mapping["<<"].as_vec().map_or(std::slice::from_ref(&mapping["<<"]), Vec::as_slice);
    Some(&mapping[key]).filter(|own| !own.is_badvalue()).or_else(|| merged.iter().find_map(|other| field(other, key)))
}

/// The host's TCP ports in one item of `ports`. An item that names none gets a random one from Compose.
fn host_side(item: &Yaml, variables: &Variables) -> Option<RangeInclusive<u16>> {
    let text = |value: &Yaml| match value {
        Yaml::Integer(number) => Some(number.to_string()),
        _ => interpolate(value.as_str().filter(|text| text.len() <= 256)?, variables),
    };
    let (ports, protocol) = if item.is_hash() {
        (text(field(item, "published")?)?, field(item, "protocol").and_then(text))
    } else {
        // The short form is `[ADDRESS:]HOST:CONTAINER[/PROTOCOL]`.
        let line = text(item)?;
        let mut parts = line.rsplit(':');
        let protocol = parts.next()?.split_once('/').map(|(_, protocol)| protocol.to_owned());
        (parts.next()?.to_owned(), protocol)
    };
    let (first, last) = ports.split_once('-').unwrap_or((&ports, &ports));
    let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
    protocol.is_none_or(|protocol| protocol.eq_ignore_ascii_case("tcp")).then_some(range)
}

/// Fills in `$NAME`, `${NAME}` and the forms with a default or an alternative. The last `$` goes first, so that they
/// can be nested.
fn interpolate(text: &str, variables: &Variables) -> Option<String> {
    let Some((before, after)) = text.rsplit_once('$') else { return Some(text.to_owned()) };
    let name_length = |text: &str| text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    let (expression, rest) = match after.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => after.split_at(name_length(after)),
    };
    let (name, operation) = expression.split_at(name_length(expression));
    let set = variables.get(name).map(String::as_str).filter(|value| value.len() < MAX_VALUE_BYTES);
    // After a colon, an empty variable counts as unset.
    let set = set.filter(|value| !(value.is_empty() && operation.starts_with(':')));
    let value = match operation.trim_start_matches(':').split_at_checked(1) {
        Some(("-", default)) => set.unwrap_or(default),
        Some(("+", alternative)) => set.map_or("", |_| alternative),
        _ => set.unwrap_or_default(),
    };
    if value.contains('$') { None } else { interpolate(&[before, value, rest].concat(), variables) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ports(item: &str) -> Vec<RangeInclusive<u16>> {
        let variables =
            [("DB", "5433"), ("EMPTY", ""), ("SELF", "$SELF")].map(|(name, value)| (name.into(), value.into()));
        published(&format!("services:\n  db:\n    ports:\n      - {item}\n"), &variables.into())
    }

    #[test]
    fn each_way_to_publish_a_port_is_read() {
        for (item, expected) in [
            ("5432:5432", 5432..=5432),
            ("22:22", 22..=22),
            ("'127.0.0.1:15432:5432/tcp'", 15432..=15432),
            ("'[::1]:6001:6000'", 6001..=6001),
            ("9090-9092:8080-8082", 9090..=9092),
            ("${UNSET:-5432}:5432", 5432..=5432),
            ("${EMPTY:-${UNSET-1}}:2", 1..=1),
            ("${DB:-5432}:5432", 5433..=5433),
            ("${DB:?needed}:5432", 5433..=5433),
            ("$DB:5432", 5433..=5433),
            ("${DB:+127.0.0.1:}80:80", 80..=80),
            ("{ target: 80, published: 8080 }", 8080..=8080),
            ("{ target: 80, published: '${UNSET:-8000-8010}', protocol: tcp }", 8000..=8010),
        ] {
            assert_eq!(ports(item), [expected], "{item}");
        }
    }

    #[test]
    fn item_with_no_fixed_tcp_port_on_the_host_is_passed_over() {
        let short =
            ["3000", "'3000'", "127.0.0.1::5000", "53:53/udp", "${UNSET}:80", "$SELF:80", "99999:80", "${DB:80"];
        for item in short.into_iter().chain(["{ target: 80 }", "{ target: 1, published: 1, protocol: udp }", "[]"]) {
            assert_eq!(ports(item), [], "{item}");
        }
    }

    #[test]
    fn anchors_merges_and_tags_are_followed() {
        let text = "x-a: &a { ports: ['1:1'] }\nx-b: &b { image: b }\nservices:\n  one: { <<: *a }\n  \
                    two: { <<: [*b, *a] }\n  three:\n    <<: *a\n    ports: !override ['3:3']\n  four:\n";
        assert_eq!(published(text, &Variables::new()), [1..=1, 1..=1, 3..=3]);
    }

    #[test]
    fn file_that_would_grow_without_bound_is_passed_over() {
        let doubling: String = (1..60).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
        for text in [format!("a0: &a0 x\n{doubling}"), "- ".repeat(100_000)] {
            assert_eq!(formats::yaml_documents(&text), Err(formats::Problem::TooDeep));
        }
    }
}
