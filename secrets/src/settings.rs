//! Finds secrets in the user's settings and notes, before those are copied into a sandbox.

use crate::{kind::Kind, names, scanner::Scanner};

pub fn has_secret(text: &str) -> bool {
    let has_password = |word: &str| {
        url::Url::parse(word.trim_matches(['"', '\'']))
            .is_ok_and(|url| url.password().is_some_and(|word| !word.starts_with(['$', '%'])))
    };
    text.split_whitespace().filter(|word| word.contains("://")).any(has_password)
        || Scanner::default().scan(text.as_bytes(), &[]).is_err()
}

/// Whether the value of this header or variable should be kept from the agent.
pub fn may_be_secret(name: &str, value: &str) -> bool {
    let is_random = |word: &str| word.len() >= 20 && word.contains(|c: char| c.is_ascii_digit());
    names::hints_at_secret(name)
        || value.starts_with("Bearer ")
        || value.split([' ', '/', ':', '.', ',', '=']).any(is_random)
        || has_secret(value)
}

/// Prose with a few words in place of each secret. There is none if it has a private key, whose end is not known.
pub fn without_secrets(text: &[u8]) -> Option<Vec<u8>> {
    let (mut result, mut done) = (Vec::new(), 0);
    for (kind, found) in Scanner::default().locate(text) {
        (kind != Kind::PrivateKey).then_some(())?;
        if found.start >= done {
            result.extend([&text[done..found.start], b"(a secret that yolo has left out)"].concat());
        }
        done = done.max(found.end);
    }
    Some([&result, &text[done..]].concat())
}

#[cfg(test)]
mod tests {
    #[test]
    fn key_with_no_digit_and_short_password_in_a_url_count() {
        let texts = [&format!("id={}{}", "AKIA", "QWERTYUIOPASDFGH"), "https://me:pw@host", "https://me:$TOKEN@host"];
        assert_eq!(texts.map(super::has_secret), [true, true, false]);
    }

    #[test]
    fn name_marks_a_secret_but_an_authors_does_not() {
        for name in ["Authorization", "Proxy-Authorisation", "Cookie", "DB_PASS", "AUTHOR_TOKEN", "OTLP_HEADERS"] {
            assert!(super::may_be_secret(name, "word"), "{name}");
        }
        for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "X-Team", "BYPASS", "PASS_THROUGH"] {
            assert!(!super::may_be_secret(name, "word"), "{name}");
        }
    }
}
