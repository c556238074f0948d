//! Asks the cluster whether the user has each right in the Role that yolo ships, before anything is made.

use super::{kubectl::Kubectl, objects};
use anyhow::{Result, ensure};
use serde_json::json;
use yaml_rust2::{Yaml, YamlLoader};

const ROLE: &str = include_str!("../../../../docs/kubernetes-role.yaml");

pub fn check(kubectl: &Kubectl) -> Result<()> {
    let role = YamlLoader::load_from_str(ROLE)?.remove(0);
    let words = |list: &Yaml| list.clone().into_iter().filter_map(Yaml::into_string).collect::<Vec<_>>();
    let (mut rights, mut reviews) = (Vec::new(), Vec::new());
    for rule in role["rules"].clone() {
        let (group, kind) = (words(&rule["apiGroups"]).remove(0), words(&rule["resources"]).remove(0));
        let (resource, subresource) = kind.split_once('/').unwrap_or((&kind, ""));
        for verb in words(&rule["verbs"]) {
            rights.push(format!("{verb} {kind}"));
            reviews.push(json!({
                "apiVersion": "authorization.k8s.io/v1",
                "kind": "SelfSubjectAccessReview",
                "spec": { "resourceAttributes": {
                    "namespace": kubectl.namespace, "group": group, "resource": resource, "subresource": subresource, "verb": verb,
                } },
            }));
        }
    }
    let answers = kubectl.send(&["create", "--output=jsonpath={.status.allowed} "], &objects::list(reviews))?;
    let mut answers = answers.split_whitespace();
    rights.retain(|_| answers.next() != Some("true"));
    ensure!(
        rights.is_empty(),
        "in the namespace {:?} you may not {}. Set [kubernetes] namespace, or have an administrator give you the Role in \
         yolo's docs/kubernetes-role.yaml",
        kubectl.namespace,
        rights.join(", ")
    );
    Ok(())
}
