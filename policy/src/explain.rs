//! The policy in words, for `yolo policy` and `yolo trust`.

use crate::{Entry, Layer, Policy, change};

impl Layer {
    /// One line for each thing that the layer says.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let content = &self.content;
        let mut lines: Vec<_> = self.entries().map(|(list, entry)| (list.key(), entry.to_string())).collect();
        for (variable, credential) in &content.credentials {
            let hosts: Vec<_> = credential.hosts.iter().map(Entry::to_string).collect();
            let scope = match (&credential.registry_user, &credential.model) {
                (Some(_), _) => "the images at ",
                (None, Some(_)) => "the model at ",
                (None, None) => "",
            };
            if !hosts.is_empty() {
                lines.push(("credential", format!("{} to {scope}{}", variable.as_str(), hosts.join(", "))));
            }
        }
        lines.extend(content.secrets.patterns.iter().map(|pattern| ("secret", pattern.as_str().to_owned())));
        lines.extend(content.secrets.waive.iter().map(|fingerprint| ("waive", fingerprint.clone())));
        let git = &content.git;
        let image = &content.image;
        lines.extend(git.repositories.iter().map(|repository| ("repository", repository.to_string())));
        lines.extend(git.readable.iter().map(|repository| ("readable", repository.to_string())));
        lines.extend(git.gitlab.iter().map(|host| ("gitlab", host.to_string())));
        lines.extend(git.github.iter().map(|host| ("github", host.to_string())));
        lines.extend(git.branches.iter().map(|branches| ("branches", branches.join(", "))));
        lines.extend(image.dockerfile.iter().map(|path| ("dockerfile", path.display().to_string())));
        lines.extend(content.tools.iter().map(|(name, versions)| ("tool", format!("{name} {versions}"))));
        for (key, values) in [
            ("allow_push", &git.allow_push[..]),
            ("pre_push", &git.pre_push),
            ("footer", git.commit_footer.as_slice()),
            ("package", &image.packages),
            ("hide", &content.workspace.hide),
            ("private", &content.workspace.private),
        ] {
            lines.extend(values.iter().map(|value| (key, format!("{value:?}"))));
        }
        lines.extend(content.sandbox.other_lines().into_iter().chain(self.openings()));
        lines
    }

    /// Those of its lines that give the agent something of the user's machine.
    pub fn openings(&self) -> Vec<(&'static str, String)> {
        let shared = self.content.workspace.shared.iter().map(|pattern| ("shared", format!("{pattern:?}, as it is")));
        let writing = self.content.credentials.iter().filter(|(_, credential)| credential.writes);
        let writing =
            writing.map(|(name, _)| ("writes", format!("{} may merge and delete at the git host", name.as_str())));
        self.content.sandbox.openings().into_iter().chain(shared).chain(writing).collect()
    }
}

impl Policy {
    pub fn explain(&self) -> String {
        let rows =
            self.layers.iter().flat_map(|layer| layer.lines().into_iter().map(move |line| (line, &layer.source)));
        rows.map(|((key, value), source)| format!("{key:12} {value:44} # {source}\n")).collect()
    }

    /// The verdict for each port of `entry`, and whether all of them are open.
    pub fn explain_entry(&self, entry: &Entry) -> Result<(String, bool), String> {
        let verdicts = change::verdicts(self, entry);
        if verdicts.is_empty() {
            return Err(format!("{entry} stands for many hosts; ask about one name or address"));
        }
        let lines = verdicts.iter().map(|(port, verdict)| {
            let entry = Entry { port: Some(*port), ..entry.clone() };
            match verdict {
                Ok(rule) => format!("{entry} is allowed: {rule}\n"),
                Err(refusal) => format!("{entry} is refused: {refusal}\n"),
            }
        });
        Ok((lines.collect(), verdicts.iter().all(|(_, verdict)| verdict.is_ok())))
    }
}
