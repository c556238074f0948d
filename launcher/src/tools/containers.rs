//! Gives a sandbox containers of its own.

use super::mirrors;
use crate::{
    config::Config,
    host::company,
    spec::{Abilities, Part},
};
use yolo_tools::mirrors::Mirrors;

/// In a container, Testcontainers would look for published ports at its gateway.
const FOR_TESTCONTAINERS: [(&str, &str); 2] =
    [("TESTCONTAINERS_HOST_OVERRIDE", "localhost"), ("TESTCONTAINERS_CONNECTION_MODE", "docker_host")];

/// Containers make files of other users, and setuid ones. So the sandbox must be on a disk of the runtime's own.
pub fn part(config: &Config, abilities: Abilities, has_own_disk: bool) -> Part {
    let mut part = Part::default();
    // A user namespace opens more of the kernel, which matters only if that is not the sandbox's own.
    if !has_own_disk || !config.settings.containers.unwrap_or(abilities.own_kernel_hint.is_some()) {
        return part;
    }
    if let Some(why) = abilities.why_no_containers {
        part.warn(format!("the setting `containers` is left out, since {why}"));
        return part;
    }
    let Mirrors { urls, notes, .. } = company::mirrors_of_images(&config.host.home);
    let addresses = Vec::from_iter(urls.iter().map(|url| url.as_str())).join(" ");
    let variables = FOR_TESTCONTAINERS.into_iter().chain([("YOLO_IMAGE_MIRRORS", &*addresses)]);
    part.default_variables.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    part.default_layers.extend(mirrors::layer(config, &urls));
    notes.into_iter().for_each(|note| part.note(note));
    Part { has_containers: true, ..part }
}
