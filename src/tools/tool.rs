//! The traits of a tool and of a call to it.

use std::fmt::Debug;

use async_trait::async_trait;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::context::Context;
use super::outcome::CallError;
use super::outcome::Outcome;
use crate::policy::permission::Access;
use crate::session::{Digest, Extra, ToolDefinition};
use crate::system::text::Redaction;
use crate::workspace::Workspace;

/// Something that the model can call.
pub(crate) trait Tool: Debug + Send + Sync {
    fn name(&self) -> &str;

    /// What the model is told of the tool.
    fn definition(&self) -> ToolDefinition;

    /// What the tool does, in one line for people.
    fn summary(&self) -> String;

    /// Whether the model is told of it even in a small window, where the definitions would crowd out the work.
    fn is_essential(&self) -> bool {
        true
    }

    /// Whether the host has brought it for this run, so that a stored session may not know it.
    fn is_from_host(&self) -> bool {
        false
    }

    /// The words in a prompt that suggest the tool. Without any, no prompt is routed to it.
    fn keywords(&self) -> String;

    /// Checks the model's input. Nothing is run yet.
    fn prepare(&self, input: &Extra) -> serde_json::Result<Box<dyn Call>>;
}

/// A call whose input has been checked.
#[async_trait]
pub(crate) trait Call: Send + Sync {
    fn access(&self) -> Access;

    /// The change that the call would make, for the user who is asked to approve it. It may read files.
    fn diff(&self, _workspace: &Workspace, _redaction: &Redaction) -> Option<String> {
        None
    }

    /// Fails as the call would, if that can be known without changing anything. It may read files.
    /// `seen` is the content that the model last saw of the file.
    fn rehearse(
        &self,
        _workspace: &Workspace,
        _redaction: &Redaction,
        _seen: Option<&Digest>,
    ) -> Result<(), CallError> {
        Ok(())
    }

    /// Runs the call. Whatever blocks belongs in [`crate::system::blocking::unblock`].
    async fn run(self: Box<Self>, context: Context) -> Result<Outcome, CallError>;
}

/// A tool that is defined by the type of its input. The comments on its fields describe them to the model.
pub(super) trait TypedTool: Call + DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// English and German words for [`Tool::keywords`].
    const KEYWORDS: &str = "";
    /// See [`Tool::is_essential`].
    const IS_ESSENTIAL: bool = true;
}

/// A [`TypedTool`] as a [`Tool`].
#[derive(Debug, Clone, Copy)]
pub(super) struct Typed {
    name: &'static str,
    description: &'static str,
    keywords: &'static str,
    is_essential: bool,
    schema: fn() -> Value,
    prepare: fn(&Extra) -> serde_json::Result<Box<dyn Call>>,
}

impl Typed {
    pub(super) const fn of<T: TypedTool>() -> Self {
        Self {
            name: T::NAME,
            description: T::DESCRIPTION,
            keywords: T::KEYWORDS,
            is_essential: T::IS_ESSENTIAL,
            schema: input_schema::<T>,
            prepare: |input| Ok(Box::new(T::deserialize(input)?)),
        }
    }
}

impl Tool for Typed {
    fn name(&self) -> &str {
        self.name
    }

    fn definition(&self) -> ToolDefinition {
        ToolDefinition {
            name: self.name.to_owned(),
            description: self.description.to_owned(),
            input_schema: (self.schema)(),
        }
    }

    fn summary(&self) -> String {
        self.description.split_inclusive(". ").next().unwrap_or_default().trim().to_owned()
    }

    fn is_essential(&self) -> bool {
        self.is_essential
    }

    fn keywords(&self) -> String {
        self.keywords.to_owned()
    }

    fn prepare(&self, input: &Extra) -> serde_json::Result<Box<dyn Call>> {
        (self.prepare)(input)
    }
}

pub(crate) fn input_schema<T: JsonSchema>() -> Value {
    let mut schema = schema_settings().into_generator().into_root_schema_for::<T>();
    // The input type's own name and comment are meant for programmers.
    schema.remove("title");
    schema.remove("description");
    schema.into()
}

/// Every request carries the schemas, so they leave out what does not help a model.
fn schema_settings() -> SchemaSettings {
    let mut settings = SchemaSettings::default().with_transform(RecursiveTransform(|schema: &mut Schema| {
        for key in ["default", "format", "minimum"] {
            schema.remove(key);
        }
        // An optional field is one that can be left out. It need not be offered as `null` too.
        if let Some(Value::Array(types)) = schema.get("type")
            && let Some(first) = types.first().cloned()
        {
            schema.insert("type".to_owned(), first);
        }
        if let Some(Value::Array(choices)) = schema.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    }));
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    settings
}
