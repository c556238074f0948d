//! The rules for searches. One has the user's token only if `repo:` qualifiers limit it to listed repositories.
//!
//! GitHub has two syntaxes. In the older one, each `repo:`, `org:` or `user:` adds to what is searched. The advanced
//! one, for issues, has `OR` and parentheses. A query must be limited however it is read.

use super::{
    access::{Access, Host, Subject},
    place::Place,
};
use crate::request::Request;
use serde_json::Value;
use yolo_policy::{Policy, Refusal};

const PATHS: [&str; 3] = ["/search/issues", "/search/code", "/search/commits"];
const PARAMETERS: [&str; 7] = ["q", "sort", "order", "page", "per_page", "advanced_search", "search_type"];
const WIDER_QUALIFIERS: [&str; 4] = ["org:", "user:", "owner:", "enterprise:"];
/// GitHub reads no deeper than this.
const MAX_DEPTH: usize = 5;

pub fn is_search(request: &Request, host: Host) -> bool {
    host == Host::Api && PATHS.contains(&request.path.as_str())
}

/// What a search of the REST API reads.
pub fn access(request: &Request) -> Access {
    let query = request.query.as_deref().unwrap_or_default();
    let pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).collect();
    let values =
        |wanted: &str| pairs.iter().filter(|(name, _)| name == wanted).map(|(_, value)| &**value).collect::<Vec<_>>();
    // Some servers end a parameter at a semicolon too.
    let is_plain = !query.contains(';') && pairs.iter().all(|(name, _)| PARAMETERS.contains(&&**name));
    let is_advanced = request.path == "/search/issues" && values("advanced_search") == ["true"];
    let subjects = match values("q")[..] {
        [text] if is_plain => repositories(text, is_advanced),
        _ => Vec::new(),
    };
    let out_of_scope = subjects.is_empty().then(|| "a search that `--repo` does not plainly limit".to_owned());
    Access { subjects, out_of_scope, ..Access::default() }
}

/// The repositories that a search is limited to. The list is empty if the search may reach further.
pub fn repositories(query: &str, is_advanced: bool) -> Vec<Subject> {
    let Some(words) = words(query) else { return Vec::new() };
    let words: Vec<_> = words.split(' ').filter(|word| !word.is_empty()).collect();
    let named: Vec<_> = words.iter().filter_map(|word| word.strip_prefix("repo:")).collect();
    // A qualifier counts wherever it is, even in quotes.
    let lower = query.to_lowercase();
    let names_no_more =
        named.len() == lower.matches("repo:").count() && !WIDER_QUALIFIERS.iter().any(|wider| lower.contains(wider));
    // The older syntax takes a parenthesis for a part of the word beside it, and the advanced one may do so within a word.
    let bare = || {
        query.split(' ').map(|word| if is_advanced { word.trim_start_matches('(').trim_end_matches(')') } else { word })
    };
    let is_spaced = bare()
        .filter(|word| word.contains("repo:"))
        .all(|word| word.starts_with("repo:") && !word.contains(['(', ')']));
    let has_plain_groups =
        !is_advanced || !words.iter().any(|word| is_operator(word)) || !bare().any(|word| word.contains('('));
    if names_no_more && is_spaced && has_plain_groups && is_limited(&words) {
        named.into_iter().map(|name| Subject::Named(name.to_owned())).collect()
    } else {
        Vec::new()
    }
}

/// The query with each quoted text replaced by `""`, and with spaces around each parenthesis. It is `None` if parsers
/// could disagree about what is quoted, or about where a word ends.
fn words(query: &str) -> Option<String> {
    let is_odd = |c: char| c == '\\' || c.is_control() || (c.is_whitespace() && c != ' ');
    let unquoted: Vec<_> = query.split('"').step_by(2).collect();
    let is_around_quote = |pair: &[&str]| {
        (pair[0].is_empty() || pair[0].ends_with([' ', '(', ':', ',', '-']))
            && (pair[1].is_empty() || pair[1].starts_with([' ', ')', ',']))
    };
    let is_quoted_plainly = query.matches('"').count().is_multiple_of(2) && unquoted.windows(2).all(is_around_quote);
    let words = unquoted.join("\"\"").replace('(', " ( ").replace(')', " ) ");
    let has_other_quotes = words.split([' ', ':']).any(|word| word.starts_with(['\'', '`']));
    (is_quoted_plainly && !has_other_quotes && !query.contains(is_odd)).then_some(words)
}

/// Whether every result must match a `repo:`. So outside parentheses there may be no `OR` and no `NOT`, and there must
/// be a `repo:`, or a group of nothing else.
fn is_limited(words: &[&str]) -> bool {
    let is_repository = |word: &&str| word.starts_with("repo:");
    let mut depth = 0;
    let mut has_limit = false;
    for (at, word) in words.iter().enumerate() {
        // The word before may negate this one, or take it for its value.
        let is_governed =
            at > 0 && (words[at - 1].eq_ignore_ascii_case("not") || words[at - 1].ends_with(['-', '!', ':', ',']));
        if depth == 0 && !is_governed {
            let group = || words[at + 1..].split(|word| *word == ")").next().unwrap_or_default();
            let is_choice =
                || group().split(|word| *word == "OR").all(|choice| choice.len() == 1 && is_repository(&choice[0]));
            has_limit |= is_repository(word) || (*word == "(" && is_choice());
        }
        match *word {
            "(" if depth < MAX_DEPTH => depth += 1,
            ")" if depth > 0 => depth -= 1,
            "(" | ")" => return false,
            _ if depth == 0 && is_operator(word) => return false,
            _ => {}
        }
    }
    has_limit && depth == 0
}

fn is_operator(word: &str) -> bool {
    let has_capitals = word.split(|c: char| !c.is_alphabetic()).any(|part| part == "OR" || part == "NOT");
    has_capitals || word.eq_ignore_ascii_case("or") || word.contains('|')
}

/// Refuses an answer that has a result from an unlisted repository, in case GitHub has read the query another way.
pub fn check_results(answer: &[u8], place: &Place, policy: &Policy) -> Result<(), Refusal> {
    let is_listed = |item: &Value| {
        let in_url = || Some(item["repository_url"].as_str()?.split_once("/repos/")?.1);
        let repository =
            item["repository"]["full_name"].as_str().or_else(in_url).and_then(|name| place.repository(name));
        repository.is_some_and(|repository| policy.check_repository(&repository, false).is_ok())
    };
    let parsed: Value = serde_json::from_slice(answer).unwrap_or_default();
    if answer.is_empty() || parsed["items"].as_array().is_some_and(|items| items.iter().all(is_listed)) {
        return Ok(());
    }
    Err(Refusal::with(
        "the search found something outside this project's repositories",
        "add that repository to [git] readable in the policy",
    ))
}
