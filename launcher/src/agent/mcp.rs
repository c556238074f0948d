//! The user's MCP servers, without their tokens. The proxy holds those in the headers of a remote server.

use crate::{
    config::{Config, Object, pick},
    spec::Part,
};
use serde_json::Value;
use std::env;
use url::Url;
use yolo_policy::{BaseUrl, Credential, Destination, Layer, List, Policy, Site, Variable};
use yolo_secrets::{has_secret, may_be_secret, names::hints_at_secret};

/// It adds the credentials to `part`, and a note for what is left out or can't be reached.
pub fn without_secrets(servers: Option<&Value>, config: &Config, part: &mut Part) -> Value {
    let mut kept = Object::new();
    for (name, server) in servers.and_then(Value::as_object).into_iter().flatten() {
        let Some(server) = server.as_object() else { continue };
        let mut copy = pick(server, "type command args url timeout");
        let words = copy.values().flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        if may_hold_a_secret(&words.filter_map(Value::as_str).collect::<Vec<_>>()) {
            part.note(format!(
                "left out the MCP server {name:?}, whose arguments or URL may hold a secret. Write ${{NAME}} there, and add --env NAME"
            ));
            continue;
        }
        let all = server.get("env").and_then(Value::as_object).cloned().unwrap_or_default();
        let (references, values): (Object, Object) =
            all.into_iter().partition(|(_, value)| value.as_str().is_some_and(is_reference));
        if !values.is_empty() {
            let names = Vec::from_iter(values.keys().cloned()).join(", ");
            part.note(format!(
                "left out of the env of the MCP server {name:?}: {names}. To pass one: --env NAME=VALUE"
            ));
        }
        copy.extend((!references.is_empty()).then(|| ("env".to_owned(), references.into())));
        if let Some(url) = server.get("url").and_then(Value::as_str) {
            let url = expand(url, config).unwrap_or(url.to_owned());
            copy.extend(hold_headers(name, server, &url, config, part));
            note_if_closed(name, &url, config, part);
        }
        kept.insert(name.clone(), copy.into());
    }
    kept.into()
}

/// Returns the server's `headers` with a placeholder for each secret, and its `url` if that must change for the proxy.
fn hold_headers(name: &str, server: &Object, url: &str, config: &Config, part: &mut Part) -> Object {
    let base = if config.has_firewall { BaseUrl::parse(url) } else { Err("there is no proxy to hold it") };
    let (mut changes, mut headers) = (Object::new(), Object::new());
    for (header, written) in server.get("headers").and_then(Value::as_object).into_iter().flatten() {
        let Some(written) = written.as_str() else { continue };
        let value = expand(written, config).map(|value| value.trim().to_owned());
        let inside = match (value, &base) {
            (Some(value), _) if value.is_empty() || (value == written.trim() && !may_be_secret(header, &value)) => {
                value
            }
            (Some(value), Ok(base)) if value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) => {
                let variable = Variable::from_words(&format!("YOLO_MCP_HEADER_{}", part.secrets.len() + 1));
                let credential = Credential {
                    hosts: vec![base.entry.clone()],
                    header: Some(header.clone()),
                    ..Credential::default()
                };
                let mut layer = Layer::empty(&format!("the MCP server {name:?}"));
                layer.content.credentials.insert(variable.clone(), credential);
                part.layers.push(layer);
                part.secrets.insert(variable.as_str().to_owned(), value.into());
                if is_local(url) && server.get("url").is_some_and(|written| *written == url) {
                    changes.insert("url".into(), base.url.as_str().into());
                }
                variable.placeholder()
            }
            // The variable may be one that only the sandbox has.
            _ if is_reference(written) => written.to_owned(),
            (value, base) => {
                let otherwise = if value.is_some() { "no header can carry it" } else { "its variable is not set" };
                let why = base.as_ref().err().unwrap_or(&otherwise);
                part.note(format!("left out the header {header} of the MCP server {name:?}: {why}"));
                continue;
            }
        };
        headers.insert(header.clone(), inside.into());
    }
    if let Ok(base) = base.as_ref().map(|base| base.url.as_str())
        && is_local(url)
        && config.mcp_logins.iter().any(|(_, login)| login.is_for(url))
    {
        changes.insert("url".into(), base.into());
    }
    if server.contains_key("headersHelper") {
        part.note(format!(
            "left out the headersHelper of the MCP server {name:?}. Write ${{NAME}} in its headers, and add [credentials.NAME] with a command"
        ));
    }
    changes.extend((!headers.is_empty()).then(|| ("headers".to_owned(), headers.into())));
    changes
}

fn is_local(url: &str) -> bool {
    BaseUrl::parse(url).is_ok_and(|base| base.url.host_str() == Some("host"))
}

fn note_if_closed(name: &str, url: &str, config: &Config, part: &mut Part) {
    let Ok(parsed) = Url::parse(url) else { return };
    let host = if is_local(url) { Some("host") } else { parsed.host_str() };
    let Some((host, port)) = host.and_then(Destination::parse).zip(parsed.port_or_known_default()) else { return };
    let policy =
        Policy::new([&[Layer::defaults()], &config.layers[..], config.accounts.route.layer().as_slice()].concat());
    if config.has_firewall && !policy.verdict(&host, port, &Site::default()).is_ok_and(|rule| rule.list <= List::Allow)
    {
        let entry = host.entry(port, &Site::default());
        part.note(format!(
            "the MCP server {name:?} is at a host that is not allowed. To use it: yolo allow {entry} --save"
        ));
    }
}

/// Fills in each `${NAME}` and `${NAME:-DEFAULT}`, as the host's Claude Code would. Returns `None` if one is not set.
fn expand(text: &str, config: &Config) -> Option<String> {
    let Some((before, rest)) = text.split_once("${") else { return Some(text.to_owned()) };
    let (reference, after) = rest.split_once('}')?;
    let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
    let value = config.accounts.variables.get(name).cloned().or_else(|| env::var(name).ok());
    Some([before, value.as_deref().or(default)?, &expand(after, config)?].concat())
}

/// `${NAME}`, with at most a word such as `Bearer` before it.
pub(super) fn is_reference(value: &str) -> bool {
    let (word, name) = value.strip_suffix('}').and_then(|rest| rest.split_once("${")).unwrap_or(("-", ""));
    word.len() < 10
        && word.trim_end().chars().all(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Whether a server's command, arguments or URL may have a secret in them.
pub(super) fn may_hold_a_secret(words: &[&str]) -> bool {
    // Some services put the token in the path.
    let is_token = |part: &str| part.len() >= 24 && part.contains(|c: char| c.is_ascii_digit());
    let is_suspect = |word: &&str| {
        // A word may be a command line itself, as after `sh -c`.
        let inner = shlex::split(word).filter(|inner| inner.len() > 1).unwrap_or_default();
        has_secret(word)
            || word.match_indices(['=', ':']).any(|(at, _)| is_named_secret(&word[..at], &word[at + 1..]))
            || (word.starts_with("http") && word.split('/').skip(3).any(is_token))
            || may_hold_a_secret(&Vec::from_iter(inner.iter().map(String::as_str)))
    };
    words.iter().any(is_suspect) || (0..words.len()).any(|at| starts_with_named_secret(&words[at..]))
}

/// Whether the first word names a secret that follows it. A header is judged as it would be in `headers`.
fn starts_with_named_secret(words: &[&str]) -> bool {
    let [first, second, rest @ ..] = words else { return false };
    if ["-H", "--header", "--headers"].contains(first) {
        let (name, value) = second.split_once([':', '=']).unwrap_or((second, rest.first().unwrap_or(&"")));
        return is_written_out(value) && may_be_secret(name, value.trim());
    }
    let is_flag = first.starts_with('-') && !first.contains('=');
    (is_flag || first.eq_ignore_ascii_case("bearer")) && is_named_secret(first, second)
}

fn is_named_secret(name: &str, value: &str) -> bool {
    hints_at_secret(name) && is_written_out(value)
}

fn is_written_out(value: &str) -> bool {
    !value.trim().is_empty() && !is_reference(value.trim())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::Message;
    use secrecy::ExposeSecret;
    use serde_json::json;

    /// Returns the sandbox's copy of the server, and the part that goes with it.
    fn copied(url: &str, headers: Value) -> (Value, Part) {
        let mut config = Config { has_firewall: true, ..Config::default() };
        config.layers.push(Layer::from_list("a list", "mcp.example.com").unwrap());
        config.accounts.variables.insert("OWN_TOKEN".into(), "word".into());
        let (servers, mut part) = (json!({ "one": { "url": url, "headers": headers } }), Part::default());
        (without_secrets(Some(&servers), &config, &mut part)["one"].take(), part)
    }

    fn notes(part: &Part) -> String {
        part.messages.iter().map(|(Message::Note(text) | Message::Warning(text))| text.as_str()).collect()
    }

    /// Whether a server with these arguments, written as for a shell, is copied. If it is not, a note must say so.
    fn is_copied(args: &str) -> bool {
        let servers = json!({ "one": { "command": "npx", "args": shlex::split(args).unwrap() } });
        let mut part = Part::default();
        let is_copied = without_secrets(Some(&servers), &Config::default(), &mut part) == servers;
        assert_eq!(notes(&part).contains("may hold a secret"), !is_copied, "{args}");
        is_copied
    }

    #[test]
    fn name_that_marks_a_headers_secret_marks_an_arguments_too() {
        for name in ["api-key", "cookie", "credential", "signature", "bearer", "pass", "db-pwd", "passphrase"] {
            let (server, _) = copied("https://mcp.example.com/mcp", json!({ name: "word" }));
            assert_eq!(server["headers"][name], "yolo-placeholder-for-YOLO_MCP_HEADER_1");
            for form in [
                "--NAME=VALUE",
                "--NAME VALUE",
                "-e NAME=VALUE",
                "https://mcp.example.com/?NAME=VALUE",
                "--header 'NAME: VALUE'",
                "--headers NAME VALUE",
                "-H NAME VALUE",
                "sh -c 'server --NAME VALUE'",
            ] {
                let args = form.replace("NAME", name);
                assert!(!is_copied(&args.replace("VALUE", "word")), "{args}");
                assert!(is_copied(&args.replace("VALUE", "${OWN}")), "{args}");
            }
        }
    }

    #[test]
    fn value_that_marks_a_headers_secret_marks_an_arguments_too() {
        for args in [
            "--headers Authorization 'Bearer x'",
            "--headers X-Team blue --headers X-Id 'Bearer x'",
            "--header 'X-Id: 5f0c2a9e7b1d4c3a8e6f'",
            "--login 'Bearer x'",
        ] {
            assert!(!is_copied(args), "{args}");
        }
    }

    #[test]
    fn server_with_ordinary_arguments_is_copied() {
        for args in [
            "-y @example/mcp-server-for-s3-buckets@1.2.3 /srv/files",
            "-y keycloak-mcp serve",
            "run -i --rm -e GITHUB_TOKEN -e GIT_AUTHOR_NAME=Ada example/server:1",
            "--author Ada --bypass cache",
            "--headers Authorization 'Bearer ${OWN}' --headers X-Team blue https://mcp.example.com/mcp",
            "--header 'Authorization: Bearer ${OWN}' --header X-Team:blue",
            "--header Authorization:${OWN}",
        ] {
            assert!(is_copied(args), "{args}");
        }
    }

    #[test]
    fn token_is_held_whether_it_is_written_out_or_in_a_variable() {
        for written in ["Bearer word", "Bearer ${OWN_TOKEN}", "Bearer ${YOLO_TEST_UNSET:-word}"] {
            let (server, part) =
                copied("https://mcp.example.com/mcp", json!({ "Authorization": written, "X-Team": "blue" }));
            let expected = json!({ "Authorization": "yolo-placeholder-for-YOLO_MCP_HEADER_1", "X-Team": "blue" });
            assert_eq!(server["headers"], expected);
            assert_eq!(part.secrets["YOLO_MCP_HEADER_1"].expose_secret(), "Bearer word");
            assert_eq!(notes(&part), "");
        }
    }

    #[test]
    fn value_from_a_variable_is_held_whatever_it_looks_like() {
        let (server, _) = copied("https://mcp.example.com/mcp", json!({ "X-Database": "me:${OWN_TOKEN}" }));
        assert_eq!(server["headers"]["X-Database"], "yolo-placeholder-for-YOLO_MCP_HEADER_1");
    }

    #[test]
    fn server_on_localhost_is_reached_through_the_proxy_once_its_port_is_allowed() {
        let (server, part) = copied("http://localhost:3000/mcp", json!({ "Authorization": "Bearer word" }));
        assert_eq!(server["url"], "http://host:3000/mcp");
        assert!(notes(&part).ends_with("yolo allow host:3000 --save"), "{}", notes(&part));
    }

    #[test]
    fn token_for_plain_http_to_another_machine_is_left_out() {
        let (server, part) = copied("http://mcp.example.com/mcp", json!({ "Authorization": "Bearer word" }));
        assert_eq!((server.get("headers"), part.secrets.len()), (None, 0));
        assert!(notes(&part).contains("plain HTTP"), "{}", notes(&part));
    }
}
