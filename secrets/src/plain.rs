//! Secrets that have no shape of their own, and are known by where they stand. The proxy's scan passes over these, since it
//! must not refuse ordinary sources. In a file of settings that git does not have, a wrong guess costs much less.

use crate::{dotenv::is_line_end, names};
use bstr::ByteSlice;
use std::ops::Range;

/// People make up such values for a service on their own machine, which the app inside needs too.
const MADE_UP: [&str; 9] = ["pass", "secret", "example", "change", "test", "local", "dev", "admin", "placeholder"];

/// The part of a variable's value that is a secret, if any. `text` is the whole file.
pub fn in_value(name: &[u8], value: &[u8], text: &[u8]) -> Option<Range<usize>> {
    if let Some(start) = value.find("://").map(|at| at + 3) {
        let end = start + value[start..].rfind_byte(b'@')?;
        let password =
            start + value[start..end].find_byte(b':').filter(|at| !value[start..][..*at].contains(&b'/'))? + 1;
        let host = value[end + 1..].split(|byte| b":/?".contains(byte)).next()?;
        let is_remote = host.contains(&b'.')
            && !["127.0.0.1", "0.0.0.0", "host.docker.internal"].iter().any(|it| host == it.as_bytes());
        return Some(password..end).filter(|it| is_remote && !it.is_empty() && !stands_for_another(&value[it.clone()]));
    }
    let is_for_secret = names::is_setting_for_secret(&name.to_str_lossy());
    let is_of_local_service = || {
        let mut urls = text.split(is_line_end).filter(|line| line.contains_str([b":", value, b"@"].concat()));
        urls.any(|url| in_value(b"", url, b"").is_none())
    };
    let is_made_up =
        || !value.iter().any(u8::is_ascii_uppercase) && MADE_UP.iter().any(|word| value.contains_str(word));
    let is_path = value.contains(&b'/') && (value.contains(&b'.') || value.starts_with(b"/")) && value.len() < 40;
    let is_chosen =
        value.len() >= 8 && value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic);
    let is_harmless = is_made_up() || is_path || value.contains_str("_test_") || stands_for_another(value);
    (is_for_secret && is_chosen && !is_harmless && !is_of_local_service()).then_some(0..value.len())
}

/// A file that is one key, and the passwords of a `.netrc`.
pub fn in_whole_file(text: &[u8]) -> Vec<Range<usize>> {
    let key = text.trim_ascii_end();
    if key.len() >= 32 && key.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)) {
        return Vec::from_iter(Some(0..key.len()));
    }
    let words = Vec::from_iter(text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()));
    let is_netrc = words.contains(&&b"machine"[..]) && words.contains(&&b"login"[..]);
    let passwords = words.windows(2).filter(|pair| is_netrc && pair[0] == b"password" && !stands_for_another(pair[1]));
    let start = |word: &[u8]| word.as_ptr().addr() - text.as_ptr().addr();
    passwords.map(|pair| start(pair[1])..start(pair[1]) + pair[1].len()).collect()
}

fn stands_for_another(value: &[u8]) -> bool {
    ["${", "$(", "{{", "yolo-placeholder-"].iter().any(|mark| value.contains_str(mark))
        || value.strip_prefix(b"$").is_some_and(|name| name.iter().all(|byte| !byte.is_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use crate::mask::Masker;

    #[test]
    fn secret_is_known_by_its_place_and_a_local_setting_stays() {
        let masked = |text: &str| Masker::default().mask(text.as_bytes()).map(|it| String::from_utf8(it).unwrap());
        for (before, secret, after) in [
            ("ENCRYPTION_KEY=", "9f8e7d6c5b4a", ""),
            ("DB_PASS='", "x7.Q*k&2m", "'"),
            ("CACHE=redis://:", "pw", "@db.example.com:6379"),
            ("machine git.example.com login me password ", "short", ""),
            ("", &"5e1f".repeat(8), "\n"),
        ] {
            let text = masked(&[before, secret, after].concat()).unwrap_or_else(|| panic!("{before}{secret}"));
            assert!(text.starts_with(before) && text.ends_with(after) && !text.contains(secret), "{text}");
            assert_eq!(masked(&text), None);
        }
        let local = "DB_PASSWORD=postgres\nJWT_SECRET=dev-secret-123\nNEXT_PUBLIC_KEY=a1b2c3d4e5\nKEY_FILE=k3ys/a.pem\nTOKEN_ENCODING=cl100k_base
                     SSH_KEY=~/.ssh/id_ed25519\nAPP_KEY=base64:Zm9v3mFyYmF6cXV4\nPG_PASSWORD=myapp123\nPG=postgres://me:myapp123@db/a
                     URL=postgres://me:pw@localhost/db\nOTHER=postgres://me:${PW}@db.example.com\nPASS=$OTHER_1";
        assert_eq!(masked(local), None);
    }
}
