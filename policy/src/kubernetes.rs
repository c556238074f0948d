//! The `[kubernetes]` table.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kubernetes {
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub image_repository: Option<String>,
    pub storage_class: Option<String>,
    /// As Kubernetes writes it, such as `20Gi`.
    pub storage_size: Option<String>,
    pub runtime_class: Option<String>,
    /// Whose the sandboxes are, where the cluster's name for the user is not theirs alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl Kubernetes {
    /// Each key that is not set here is taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            context: self.context.or(other.context),
            namespace: self.namespace.or(other.namespace),
            image_repository: self.image_repository.or(other.image_repository),
            storage_class: self.storage_class.or(other.storage_class),
            storage_size: self.storage_size.or(other.storage_size),
            runtime_class: self.runtime_class.or(other.runtime_class),
            owner: self.owner.or(other.owner),
        }
    }
}
