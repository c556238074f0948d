//! The mirrors of Docker Hub in the settings of Docker and Podman.

use super::settings::Settings;
use crate::formats::{self, string_at};
use toml::Value;

/// Those of Docker Desktop, rootless Docker and Docker, and then Podman's.
pub const FILES: [&str; 5] = [
    ".docker/daemon.json",
    ".config/docker/daemon.json",
    "/etc/docker/daemon.json",
    ".config/containers/registries.conf",
    "/etc/containers/registries.conf",
];

pub fn read(settings: &mut Settings) {
    for path in FILES {
        let parse = if path.ends_with(".json") { dockers } else { podmans };
        for address in settings.file(path, parse).unwrap_or_default() {
            // Docker does not start with a mirror that has a path.
            if settings.mirror("image", &address).is_some_and(|url| url.path() != "/") {
                settings.note(format!("the sandbox doesn't use your image mirror in {path}, because it has a path"));
            }
        }
    }
    settings.found.urls.retain(|url| url.path() == "/");
}

fn dockers(text: &str) -> Result<Vec<String>, formats::Problem> {
    let [mirrors] = formats::json(text, ["registry-mirrors"])?;
    Ok(mirrors.as_array().into_iter().flatten().filter_map(|mirror| Some(mirror.as_str()?.to_owned())).collect())
}

fn podmans(text: &str) -> Result<Vec<String>, formats::Problem> {
    let list = |table: &Value, key| table.get(key).and_then(Value::as_array).cloned().unwrap_or_default();
    let is_hub =
        |registry: &Value| string_at(registry, "prefix").or(string_at(registry, "location")) == Some("docker.io");
    let mirrors =
        list(&formats::toml(text)?, "registry").into_iter().filter(is_hub).flat_map(|hub| list(&hub, "mirror"));
    Ok(mirrors.filter_map(|mirror| Some(format!("https://{}", string_at(&mirror, "location")?))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_of_the_hub_are_found_without_passwords() {
        let docker = "\u{feff}{\"registry-mirrors\": [\"https://me:secret@a.example\", \"https://b.example/hub\"]}\r\n";
        let podman = "[[registry]]\nlocation = 'docker.io'\n[[registry.mirror]]\nlocation = 'c.example:5000'
                      [[registry]]\nlocation = 'other.example'\n[[registry.mirror]]\nlocation = 'd.example'";
        let found = crate::mirrors::read_for_images(
            &[(FILES[2].into(), docker.into()), (FILES[3].into(), podman.into())].into(),
        );
        assert_eq!(
            Vec::from_iter(found.urls.iter().map(|url| url.as_str())),
            ["https://a.example/", "https://c.example:5000/"]
        );
        assert_eq!(found.notes.len(), 2);
    }
}
