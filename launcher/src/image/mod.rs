//! The builds that make a sandbox's image: yolo's own, and then perhaps the policy's Dockerfiles on top of it.

use crate::{
    config::{Config, ImageSources, trust},
    spec::Build,
};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use yolo_policy::Layer;

/// The source of `yolo-init`.
const SOURCE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/source.rs"));
/// The files that go into the image as they are. One that starts with `#!` is executable.
const ROOTFS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/rootfs.rs"));
/// The two first parts of the Dockerfile. Each provides the stage `init`.
const INIT_PREBUILT: &str = include_str!("../../../images/init-prebuilt.Dockerfile");
const INIT_FROM_SOURCE: &str = include_str!("../../../images/init-from-source.Dockerfile");

/// The last one's tag is the sandbox's image. It has the `further` packages of Debian's too.
pub fn builds(config: &Config, further: &[&str]) -> Result<Vec<Build>> {
    let sources = ImageSources::read(&config.host)?;
    let own =
        own_build(&sources, &packages(config.layers.iter()).into_iter().chain(further.iter().copied()).collect())?;
    let Some(dockerfile) = additions(config)? else { return Ok(vec![own]) };
    let files = Build::text_files(&[("Dockerfile", &dockerfile)]);
    let on_top = Build::new(files, vec![("BASE_IMAGE", own.tag.clone())], &sources.pulled_at);
    Ok(vec![own, on_top])
}

/// The same with none of the project's packages, if it has any.
pub fn build_for_no_project(config: &Config, further: &[&str]) -> Result<Option<Build>> {
    let users = packages(config.layers.iter().filter(|layer| layer.source != trust::FILE));
    (users != packages(config.layers.iter()) || !further.is_empty())
        .then(|| own_build(&ImageSources::read(&config.host)?, &users))
        .transpose()
}

fn packages<'a>(layers: impl Iterator<Item = &'a Layer>) -> BTreeSet<&'a str> {
    layers.flat_map(|layer| &layer.content.image.packages).map(String::as_str).collect()
}

pub fn own_build(sources: &ImageSources, packages: &BTreeSet<&str>) -> Result<Build> {
    let first_part = if sources.init.is_some() { INIT_PREBUILT } else { INIT_FROM_SOURCE };
    let mut files = Build::text_files(&[
        ("Dockerfile", &[first_part, include_str!("../../../images/Dockerfile")].concat()),
        ("registries.sh", include_str!("../../../images/registries.sh")),
        ("package-managers.sh", include_str!("../../../images/package-managers.sh")),
        ("yolo-tool.py", &installer()),
        ("browsers.sh", include_str!("../../../images/browsers.sh")),
        ("host-ca.crt", &sources.certificates),
    ]);
    files.extend(Build::text_files(ROOTFS));
    let mut arguments = vec![("BASE_IMAGE", sources.base.clone()), ("PULLED_AT", sources.pulled_at.clone())];
    arguments.push(("PACKAGES", Vec::from_iter(packages.iter().copied()).join(" ")));
    if let Some((_, digest)) = &sources.init {
        // The program itself is read only for a build. This stands in for it in the tag.
        files.push(("yolo-init.sha256".to_owned(), digest.to_string().into()));
    } else {
        files.extend(Build::text_files(SOURCE));
        arguments.push(("RUST_IMAGE", sources.rust.clone()));
    }
    Ok(Build {
        takes_mirrors: true,
        program: sources.init.clone().map(|(path, _)| path),
        ..Build::new(files, arguments, &sources.pulled_at)
    })
}

/// The script that installs tools, with its tables filled in. Rust and Python write a list of pairs alike.
fn installer() -> String {
    include_str!("../../../images/yolo-tool.py")
        .replace("ALIASES: dict[str, str] = {}", &format!("ALIASES = dict({:?})", yolo_tools::ALIASES))
        .replace("COMMANDS: dict[str, str] = {}", &format!("COMMANDS = dict({:?})", yolo_tools::COMMANDS))
}

/// Each `[image] dockerfile` of the policy, as one.
fn additions(config: &Config) -> Result<Option<String>> {
    let mut steps = Vec::new();
    for text in config.dockerfiles.iter().map(|text| text.trim_start_matches('\u{feff}')) {
        let has_base = text.lines().any(|line| line.starts_with("FROM "));
        ensure!(!has_base, "an [image] dockerfile is built on top of yolo's image, so it has no FROM line");
        steps.extend(["RUN echo 'yolo-phase: running the [image] dockerfile'".to_owned(), text.to_owned()]);
    }
    Ok((!steps.is_empty()).then(|| format!("ARG BASE_IMAGE\nFROM ${{BASE_IMAGE}}\n{}\n", steps.join("\n"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_dockerfile(text: &str) -> Result<Option<String>> {
        additions(&Config { dockerfiles: vec![text.to_owned()], ..Config::default() })
    }

    #[test]
    fn dockerfile_of_a_mac_is_within_the_limit_of_apples_builder() {
        let build = own_build(&ImageSources::default(), &BTreeSet::new()).unwrap();
        let (_, dockerfile) = build.files.iter().find(|(name, _)| name == "Dockerfile").unwrap();
        assert!(dockerfile.len() < 16384, "it has {} bytes", dockerfile.len());
    }

    #[test]
    fn installer_in_the_image_has_the_aliases() {
        assert!(installer().contains("\nALIASES = dict([(\"golang\", \"go\"), ("));
    }

    #[test]
    fn policy_with_no_image_table_adds_no_build() {
        assert_eq!(additions(&Config::default()).unwrap(), None);
    }

    #[test]
    fn users_dockerfile_is_built_on_top_and_may_not_name_another_base() {
        assert!(with_dockerfile("\u{feff}RUN true").unwrap().unwrap().ends_with("\nRUN true\n"));
        assert!(with_dockerfile("FROM debian\nRUN true").is_err());
    }
}
