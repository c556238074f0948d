//! Whose a sandbox is. The cluster's name for the user is right for that, but for a role on EKS. There a whole team may have
//! one name, or each token another.

use anyhow::{Context, Result};
use serde_json::Value;

/// `user` is what `kubectl auth whoami` says. `email` gives the address in the user's own settings for git.
pub fn name(user: &Value, email: impl FnOnce() -> Option<String>) -> Result<String> {
    let name = user["username"].as_str().context("the cluster does not say who you are")?;
    let extra = |key: &str| user["extra"][key][0].as_str().unwrap_or_default();
    if !extra("arn").contains(":assumed-role/") {
        return Ok(name.to_owned());
    }
    // A single sign-on names the session after the person. AWS's tools otherwise make a name up.
    let person = Some(extra("sessionName").to_owned()).filter(|session| session.contains('@'));
    if person.as_ref().is_some_and(|person| name.ends_with(person) || name.ends_with(&person.replace('@', "-"))) {
        return Ok(name.to_owned());
    }
    let person = person.or_else(email).context(
        "the cluster knows you only by a role, which your colleagues may have too. Set [kubernetes] owner in your \
         config.toml, to the same name on each of your machines",
    )?;
    Ok(format!("{} {}", extra("canonicalArn"), person.to_lowercase()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    fn of_role(name: &str, session: &str, email: Option<&str>) -> Option<String> {
        let arn = format!("arn:aws:sts::1:assumed-role/dev/{session}");
        let extra = json!({ "arn": [arn], "canonicalArn": ["arn:aws:iam::1:role/dev"], "sessionName": [session] });
        super::name(&json!({ "username": name, "extra": extra }), || email.map(str::to_owned)).ok()
    }

    #[test]
    fn colleagues_with_one_name_are_told_apart_and_one_person_with_many_is_not() {
        let [a, b] = ["a@example.com", "b@example.com"];
        assert_ne!(of_role("admin", a, None), of_role("admin", b, None));
        assert_ne!(of_role("admin", "EKSGetTokenAuth", Some(a)), of_role("admin", "EKSGetTokenAuth", Some(b)));
        let [one, next] =
            ["botocore-session-1", "botocore-session-2"].map(|it| of_role(&format!("dev/{it}"), it, Some(a)));
        assert_eq!((one.is_some(), one), (true, next));
        assert_eq!(of_role("admin", "EKSGetTokenAuth", None), None);
    }

    #[test]
    fn name_that_is_one_persons_stays() {
        assert_eq!(of_role("dev/a-example.com", "a@example.com", None).unwrap(), "dev/a-example.com");
        assert_eq!(super::name(&json!({ "username": "alice" }), || None).unwrap(), "alice");
    }
}
