//! A shell ignores the status of `! command`, even under `set -e`. So that checks nothing, unless it ends a script or
//! something else uses its status. No script of a test may have one.

/// Panics if it has.
#[track_caller]
pub fn refuse_unused(script: &str) {
    let statements = Vec::from_iter(script.split([';', '\n']).map(str::trim).filter(|it| !it.is_empty()));
    for (statement, next) in statements.iter().zip(statements.iter().skip(1)) {
        let start = ["do ", "then ", "else ", "{ ", "("].iter().find_map(|word| statement.strip_prefix(word));
        let last_of_list = start.unwrap_or(statement).rsplit("&&").next().unwrap_or_default().trim();
        let is_used = statement.contains("||")
            || ["then ", "do ", "echo $? "].iter().any(|word| format!("{next} ").starts_with(word));
        assert!(
            !last_of_list.starts_with("! ") || is_used,
            "`{statement}` can't fail. Add `|| exit 1` to it, in:\n{script}"
        );
    }
}

#[test]
fn negation_is_refused_where_nothing_uses_its_status() {
    let is_refused = |script: &'static str| std::panic::catch_unwind(|| refuse_unused(script)).is_err();
    assert_eq!(["! true; echo", "a\n  ! b\nc", "for a in b; do ! c; done", "a && ! b; c"].map(is_refused), [true; 4]);
    assert_eq!(["a; ! b\n", "! a || exit 1; b", "if ! a; then b; fi", "[ ! -e a ]; b"].map(is_refused), [false; 4]);
}
