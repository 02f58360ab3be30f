//! What is kept only to be quicker. Nothing fails for the want of it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Area, Store, disk};
use crate::Result;

impl Store {
    pub(crate) fn read_cached<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&disk::read(&self.area(Area::Cache).join(name)).ok()?).ok()
    }

    pub(crate) fn write_cached(&self, name: &str, value: &impl Serialize) {
        // Reading must work in a store that cannot be written.
        let _ = self.prepare(Area::Cache).and_then(|folder| disk::replace_shared(&folder.join(name), value));
    }

    pub(super) fn clear_cache(&self) -> Result<()> {
        disk::remove(&self.prepare(Area::Cache)?)
    }
}
