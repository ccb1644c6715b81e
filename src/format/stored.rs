//! Helpers that let serde store the layouts of existing files in the cached index of a scan.

use std::any::Any;
use std::fmt::Debug;
use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Stores the value behind an `Arc`.
pub mod shared {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize + ?Sized, S: Serializer>(value: &Arc<T>, to: S) -> Result<S::Ok, S::Error> {
        T::serialize(value, to)
    }

    pub fn deserialize<'de, T: ?Sized, D: Deserializer<'de>>(from: D) -> Result<Arc<T>, D::Error>
    where
        Box<T>: Deserialize<'de>,
    {
        Box::deserialize(from).map(Arc::from)
    }
}

/// Stores the value behind an `Option<Arc>`.
pub mod maybe_shared {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize + ?Sized, S: Serializer>(value: &Option<Arc<T>>, to: S) -> Result<S::Ok, S::Error> {
        value.as_deref().serialize(to)
    }

    pub fn deserialize<'de, T: ?Sized, D: Deserializer<'de>>(from: D) -> Result<Option<Arc<T>>, D::Error>
    where
        Box<T>: Deserialize<'de>,
    {
        Ok(Option::<Box<T>>::deserialize(from)?.map(Arc::from))
    }
}

/// A value of a type that only one format knows. It is stored as JSON, and parsed when that format first asks for it.
#[derive(Debug)]
pub struct FormatValue {
    value: OnceLock<Box<dyn ToJson>>,
    /// This is empty unless the value comes from a cached index.
    json: String,
}

trait ToJson: Any + Debug + Send + Sync {
    fn to_json(&self) -> String;
}

impl<T: Serialize + Any + Debug + Send + Sync> ToJson for T {
    fn to_json(&self) -> String {
        serde_json::to_string(self).expect("the value is plain data")
    }
}

impl FormatValue {
    pub fn new(value: impl Serialize + Any + Debug + Send + Sync) -> Self {
        Self { value: OnceLock::from(Box::new(value) as Box<dyn ToJson>), json: String::new() }
    }

    pub fn get<T: Serialize + DeserializeOwned + Any + Debug + Send + Sync>(&self) -> Option<&T> {
        if self.value.get().is_none() {
            _ = self.value.set(Box::new(serde_json::from_str::<T>(&self.json).ok()?));
        }
        let value: &dyn Any = &**self.value.get()?;
        value.downcast_ref()
    }
}

impl Serialize for FormatValue {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.value.get().map_or_else(|| self.json.clone(), |value| (**value).to_json()).serialize(to)
    }
}

impl<'de> Deserialize<'de> for FormatValue {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self { value: OnceLock::new(), json: String::deserialize(from)? })
    }
}
