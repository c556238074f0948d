//! Guesses from a name, of a variable or a file, that it is a secret's.

/// These count anywhere in a name.
const SIGNS: [&str; 10] =
    ["auth", "bearer", "cookie", "credential", "headers", "key", "passw", "secret", "signature", "token"];

/// These count only as a name's last word.
const LAST_WORDS: [&str; 9] = ["pass", "passwd", "password", "passphrase", "pwd", "secret", "token", "key", "apikey"];
const PUBLIC_WORDS: [&str; 5] = ["public", "publishable", "anon", "site", "cache"];

const FILE_STARTS: [&str; 24] = [
    ".env",
    ".dev.vars",
    ".flaskenv",
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".netrc",
    ".git-credentials",
    "id_rsa",
    "id_ecdsa",
    "id_ed25519",
    ".mcp.json",
    "secrets.",
    "service-account",
    "client_secret",
    ".secrets",
    "serviceaccount",
    "service_account",
    "auth.json",
    "token.json",
    "kubeconfig",
    "gradle.properties",
    "local.settings.json",
    "appsettings.",
];
const FILE_ENDINGS: [&str; 12] = [
    ".env",
    ".pem",
    ".key",
    ".p8",
    ".tfvars",
    ".tfvars.json",
    ".tfstate",
    "credentials",
    "credentials.json",
    ".override.yml",
    ".override.yaml",
    "pip.conf",
];

const BACKUPS: [&str; 5] = [".bak", ".backup", ".old", ".orig", ".save"];

/// A broad guess, for a header, a flag, a parameter or a variable. It includes all that the narrow guess does.
pub fn hints_at_secret(name: &str) -> bool {
    // An author has nothing to do with authorization.
    let name = name.to_lowercase().replace("authori", "auth").replace("author", "");
    let last_word = name.split(|c: char| !c.is_alphanumeric()).rfind(|word| !word.is_empty());
    SIGNS.iter().any(|sign| name.contains(sign)) || last_word.is_some_and(|last| LAST_WORDS.contains(&last))
}

/// A narrow guess, for a project's own setting, since the project may not run once that is masked.
pub(crate) fn is_setting_for_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let words = Vec::from_iter(name.split(['_', '.', '-']));
    // Laravel's key only signs the cookies of the app itself, which does not start with a placeholder.
    words.last().is_some_and(|last| LAST_WORDS.contains(last))
        && !words.iter().any(|word| PUBLIC_WORDS.contains(word))
        && name != "app_key"
}

/// Whether people keep secrets in a file with this `name`, which is in lower case.
/// An editor saves a file under another name first, which has the real one in it, or else is a temp file's.
pub fn is_file_for_secrets(name: &str) -> bool {
    let name = name.trim_matches(['#', '~']);
    let name = BACKUPS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
    let is_source = || {
        ["js", "mjs", "cjs", "ts", "py", "rs", "go", "rb", "md"].contains(&name.rsplit('.').next().unwrap_or_default())
    };
    let is_temporary = name.contains(".tmp")
        || name.starts_with(".goutputstream-")
        || (name.len() == 9 && name.starts_with("sed") && !name.contains('.'));
    FILE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || ((is_temporary || name.contains("-adminsdk-") || FILE_STARTS.iter().any(|start| name.starts_with(start)))
            && !is_source())
}
