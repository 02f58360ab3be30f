//! JSON Schemas.

use std::sync::LazyLock;

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::{Value, json};

const LOCATION: &str = "qport://schema";

/// A schema that is known to be valid.
pub(crate) struct Schema {
    schemas: Schemas,
    index: SchemaIndex,
}

impl Schema {
    /// The error says what is wrong with it. It cannot refer to a file or a URL.
    pub(crate) fn compile(schema: &Value) -> Result<Self, String> {
        let mut compiler = Compiler::new();
        let mut schemas = Schemas::new();
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let described = |error: CompileError| format!("{error:#}");
        compiler.add_resource(LOCATION, schema.clone()).map_err(described)?;
        let index = compiler.compile(LOCATION, &mut schemas).map_err(described)?;
        Ok(Self { schemas, index })
    }

    /// The error says where `value` departs from the schema.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        self.schemas.validate(value, self.index).map_err(|error| format!("{error:#}"))
    }
}

/// Whether a schema has the form that the draft of 2020 prescribes. Its patterns are not looked at.
pub(crate) fn is_valid_schema(schema: &Value) -> bool {
    static OF_SCHEMAS: LazyLock<Schema> = LazyLock::new(|| {
        Schema::compile(&json!({"$ref": "https://json-schema.org/draft/2020-12/schema"}))
            .expect("the library has that schema built in")
    });
    OF_SCHEMAS.check(schema).is_ok()
}
