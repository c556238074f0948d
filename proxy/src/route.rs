//! Patterns for the paths of a REST API. `#` matches a number, `*` any one segment, and `**` all further ones.

pub fn fits(pattern: &str, segments: &[&str]) -> bool {
    let mut segments = segments.iter();
    for wanted in pattern.split('/') {
        match (wanted, segments.next()) {
            ("**", _) => return true,
            (_, Some(&segment)) if wanted == segment || wanted == "*" || (wanted == "#" && is_number(segment)) => {}
            _ => return false,
        }
    }
    segments.next().is_none()
}

/// Whether one of `routes`, each `METHOD PATTERN`, fits.
pub fn is_listed(routes: &[&str], method: &hyper::Method, segments: &[&str]) -> bool {
    let mut routes = routes.iter().filter_map(|route| route.split_once(' '));
    routes.any(|(listed, pattern)| method == listed && fits(pattern, segments))
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
