//! Sandboxes on a Kubernetes cluster, through kubectl. Each is a StatefulSet of one Pod, a Secret and a volume
//! claim. An engine on the user's machine builds the image.

mod changes;
mod delivery;
mod image;
mod kubectl;
mod listing;
mod objects;
mod owner;
mod place;
mod rights;
mod trouble;

use super::{
    client::Client,
    engine::Engine,
    interface::{Disks, Listing, Runtime},
};
use crate::{
    host::{Host, pretty_json},
    spec::{Abilities, Spec},
    state::{
        branches::{BranchDirectory, BranchRecord},
        runs::{self, RunDirectory},
    },
};
use anyhow::{Context, Result, bail};
use image::Pushed;
use kubectl::Kubectl;
use objects::Objects;
use place::Place;
use serde_json::json;
use sha2::{Digest, Sha256};
use std::{
    path::Path,
    process::Command,
    sync::{Arc, LazyLock, OnceLock},
};
use yolo_policy::{Change, Entry, Kubernetes as Settings};

pub struct Kubernetes {
    host: Host,
    builder: LazyLock<Arc<Engine>>,
    place_for_new: OnceLock<Place>,
}

impl Kubernetes {
    pub fn new(host: &Host) -> Self {
        let builder: LazyLock<_> = LazyLock::new(|| Arc::new(Engine::for_builds()));
        Self { host: host.clone(), builder, place_for_new: OnceLock::new() }
    }

    fn settings(&self) -> Result<Settings> {
        place::users_settings(&self.host)
    }

    fn repository(&self) -> Result<String> {
        let file = self.host.config.join("config.toml");
        self.settings()?.image_repository.with_context(|| {
            format!(
                "a cluster gets yolo's image from a registry. Name a repository that you can push to, in {file:?}:\n\
                 [kubernetes]\nimage_repository = \"registry.example.com/you/yolo\""
            )
        })
    }

    fn has_pushed(&self, tag: &str) -> bool {
        self.repository().is_ok_and(|repository| Pushed::load(&self.host, &repository, tag).is_some())
    }

    fn place_for_new(&self) -> Result<&Place> {
        place::check_kubeconfig(&self.host)?;
        match self.place_for_new.get() {
            Some(place) => Ok(place),
            None => Place::for_new(&self.settings()?).map(|place| self.place_for_new.get_or_init(|| place)),
        }
    }

    /// There is none if nothing has been made in a cluster for this sandbox.
    fn place_if_any(&self, name: &str) -> Result<Option<Place>> {
        let place = Place::of(&BranchDirectory::named(&self.host, name).path)?.or(self.sessions_place(name)?);
        place.map(|place| place::check_kubeconfig(&self.host).map(|()| place)).transpose()
    }

    fn sessions_place(&self, name: &str) -> Result<Option<Place>> {
        Place::of(&RunDirectory::named(&self.host, name).path)
    }

    /// Gives a session its place, and its disk unless an earlier one has left that.
    fn prepare_session(&self, spec: &Spec) -> Result<()> {
        let (place, name) = (self.place_for_new()?, &spec.disk.as_ref().context("it has a disk of its own")?.name);
        place.save(&RunDirectory::named(&self.host, &spec.name).path)?;
        let claim = self.objects(name, true, place)?.claim(None)?;
        match place.kubectl.send(&["create"], &claim) {
            Err(error) if error.to_string().contains("(AlreadyExists)") => Ok(()),
            made => made.map(drop),
        }
    }

    fn objects<'a>(&self, name: &'a str, is_sessions: bool, place: &'a Place) -> Result<Objects<'a>> {
        Ok(Objects { name, is_sessions, place, settings: self.settings()? })
    }

    fn place(&self, name: &str) -> Result<Place> {
        self.place_if_any(name)?.with_context(|| format!("the cluster of {name} is not known; see `yolo list`"))
    }

    /// Prints a field of one of the sandbox's objects. Returns `None` if there is no such object.
    fn field(&self, kind: &str, name: &str, path: &str) -> Result<Option<String>> {
        let Some(place) = self.place_if_any(name)? else { return Ok(None) };
        let output = format!("--output=jsonpath={{{path}}}");
        let text = place.kubectl.ask(&["get", kind, name, "--ignore-not-found", &output])?;
        if text.is_empty() { place.check_server().map(|()| None) } else { Ok(Some(text)) }
    }
}

fn scale(kubectl: &Kubectl, name: &str, replicas: u8) -> Result<()> {
    kubectl.patch("statefulset", name, &json!({ "spec": { "replicas": replicas } }))
}

impl Runtime for Kubernetes {
    fn name(&self) -> &'static str {
        "kubernetes"
    }

    /// The cluster is not asked, since a sandbox that exists may be in another than the current one.
    fn check(&self) -> Result<()> {
        self.settings().map(drop)
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            has_own_disks: true,
            outlives_client: true,
            starts_unattended: true,
            may_lose_connection: true,
            why_no_containers: Some("a Pod has no /dev/net/tun, and a part of its /proc is covered"),
            ..Abilities::default()
        }
    }

    fn has_image(&self, tag: &str) -> bool {
        self.builder.has_image(tag)
    }

    fn build_command(&self, tag: &str, arguments: &[(&str, String)], context: &Path) -> Command {
        self.builder.build_command(tag, arguments, context)
    }

    fn prepare_image(&self, tag: &str) -> Result<()> {
        if self.has_pushed(tag) { Ok(()) } else { image::push(&self.host, &self.builder, &self.repository()?, tag) }
    }

    fn images(&self) -> Vec<(String, u64)> {
        self.builder.images()
    }

    fn remove_image(&self, tag: &str) -> Result<()> {
        self.builder.remove_image(tag)
    }

    fn client(&self, _spec: &Spec) -> Result<Command> {
        bail!("a sandbox on a cluster has no client")
    }

    fn start(&self, spec: &Spec) -> Result<Option<Client>> {
        spec.ends_with_launcher.then(|| self.prepare_session(spec)).transpose()?;
        let (place, repository, boot_id) = (self.place(&spec.name)?, self.repository()?, runs::new_sandbox_name());
        let image = Pushed::load(&self.host, &repository, &spec.image).context("the image has not been pushed")?;
        let objects = self.objects(&spec.name, spec.ends_with_launcher, &place)?;
        let list = objects::list([objects.secret(spec, true)?, objects.stateful_set(spec, &image, &boot_id)]);
        let kubectl = place.kubectl;
        // The other kind of `apply` would copy the Secret's values into an annotation.
        kubectl.send(&["apply", "--server-side", "--force-conflicts", "--field-manager=yolo"], &list)?;
        let booted = trouble::wait_for_pod(&kubectl, &spec.name).and_then(|()| delivery::send(&kubectl, spec));
        booted.map(|()| None).inspect_err(|error| {
            if error.is::<trouble::CannotPull>() {
                Pushed::forget(&self.host, &repository, &spec.image);
            }
            // The cause of the failure matters more than whether this works.
            let _ = scale(&kubectl, &spec.name, 0);
        })
    }

    fn exec(&self, name: &str, args: &[&str]) -> Command {
        match self.place(name) {
            Ok(place) => place.kubectl.exec(name, &[&["yolo-init"], args].concat()),
            // `is_running` says why.
            Err(_) => Command::new("false"),
        }
    }

    /// One whose Pod is being replaced counts as running, since it is about to.
    fn are_running(&self, names: &[&str]) -> Result<Vec<bool>> {
        let replicas = names.iter().map(|name| self.field("statefulset", name, ".spec.replicas"));
        replicas.map(|replicas| Ok(replicas?.is_some_and(|replicas| replicas != "0"))).collect()
    }

    fn remove(&self, name: &str) -> Result<()> {
        let Some(kubectl) = self.place_if_any(name)?.map(|place| place.kubectl) else { return Ok(()) };
        if self.sessions_place(name)?.is_some() {
            kubectl.delete("statefulset,secret", name)?;
        } else if self.field("statefulset", name, ".spec.replicas")?.is_some() {
            scale(&kubectl, name, 0).and_then(|()| changes::drop_grants(&kubectl, name))?;
        } else {
            return Ok(());
        }
        let pod = kubectl::pod_of(name);
        if !kubectl.wait(&pod, "delete", 90)? {
            bail!("the Pod {pod} does not end. Its node may be down: ask the cluster's administrator, and try again");
        }
        Ok(())
    }

    fn disks(&self) -> &dyn Disks {
        self
    }

    fn for_own_sandboxes(&self) -> Option<Arc<dyn Runtime>> {
        Some(self.builder.clone())
    }

    fn location(&self) -> Result<String> {
        self.repository().and_then(|_| self.place_for_new()).map(Place::location)
    }

    fn check_access(&self) -> Result<()> {
        let settings = self.settings()?;
        self.repository()?;
        place::check_kubeconfig(&self.host)?;
        rights::check(&place::context(&settings)?.0)
    }

    fn can_run_image(&self, tag: &str) -> bool {
        self.has_pushed(tag) || self.has_image(tag)
    }

    /// Where a Pod's cgroup is read-only, the pids limit counts all that a uid runs on the node, so each sandbox has its
    /// own. They are above those of people, and below the largest that every format of tar can hold.
    fn agent_ids(&self, disk: &str) -> (u32, u32) {
        let [a, b, c, d, ..] = <[u8; 32]>::from(Sha256::digest(disk));
        let id = 100_000 + u32::from_le_bytes([a, b, c, d]) % 1_990_000;
        (id, id)
    }

    fn describe(&self, spec: &Spec, record: Option<&BranchRecord>) -> Result<String> {
        let repository = self.repository()?;
        let image = Pushed::load(&self.host, &repository, &spec.image).unwrap_or_else(|| Pushed::to_be(&repository));
        let objects = self.objects(&spec.name, spec.ends_with_launcher, self.place_for_new()?)?;
        let (secret, set) = (objects.secret(spec, false)?, objects.stateful_set(spec, &image, "dry-run"));
        let claim = Objects { name: spec.disk.as_ref().map_or("", |disk| &disk.name), ..objects }.claim(record)?;
        pretty_json(&objects::list([claim, secret, set]))
    }

    fn publish(&self, name: &str) -> Result<()> {
        listing::publish(&self.place(name)?.kubectl, name)
    }

    fn list(&self) -> Option<Listing> {
        let is_used = self.settings().is_ok_and(|settings| settings != Settings::default());
        Some(listing::refresh(&self.host, is_used.then(|| self.place_for_new().cloned())))
    }

    /// Only the machine that made a sandbox has its project's policy, so no other gives it a new one, or any credential.
    fn resume(&self, branch: &BranchDirectory) -> Result<bool> {
        let name = &branch.name;
        if self.is_running(name)? {
            return delivery::await_boot(&self.place(name)?.kubectl, name, "await");
        } else if !branch.is_adopted() {
            return Ok(false);
        }
        // `yolo watch` learns of a start from an event in the sandbox's directory.
        branch.mark_as_adopted()?;
        let kubectl = self.place(name)?.kubectl;
        scale(&kubectl, name, 1)?;
        let has_booted = delivery::await_boot(&kubectl, name, "resume");
        if !matches!(has_booted, Ok(true)) {
            // The cause of the failure matters more than whether this works.
            let _ = scale(&kubectl, name, 0);
        }
        has_booted
    }

    fn keep(&self, name: &str, change: &Change) -> Result<()> {
        if self.sessions_place(name)?.is_some() {
            return Ok(());
        }
        let place = self.place(name)?;
        place.check_server()?;
        changes::add(&place.kubectl, name, change)
    }

    fn forget_deny(&self, name: &str, entry: &Entry) -> Result<()> {
        changes::drop_deny(&self.place(name)?.kubectl, name, entry)
    }
}

impl Disks for Kubernetes {
    fn remove_own(&self, name: &str) -> Result<()> {
        self.place_for_new()?.kubectl.delete("persistentvolumeclaim", name)
    }

    fn create(&self, branch: &BranchDirectory, _must_be_own: bool) -> Result<()> {
        let place = self.place_for_new()?;
        place.save(&branch.path)?;
        let objects = self.objects(&branch.name, false, place)?;
        place.kubectl.send(&["create"], &objects.claim(Some(&branch.load()?))?).map(drop)
    }

    fn exists(&self, branch: &BranchDirectory) -> Result<bool> {
        Ok(self.field("persistentvolumeclaim", &branch.name, ".metadata.name")?.is_some())
    }

    /// The claim goes last, since a sandbox is listed for as long as it has one.
    fn remove(&self, branch: &BranchDirectory) -> Result<()> {
        let Some(place) = self.place_if_any(&branch.name)? else { return Ok(()) };
        place.kubectl.delete("statefulset,secret,persistentvolumeclaim", &branch.name)
    }
}
