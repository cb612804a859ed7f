//! The protocol's JSON Schema.

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{FaultData, Method, VERSION, describe_methods};

pub(super) struct Methods {
    /// For what the process reads, where a field with a default may be left out.
    read: SchemaGenerator,
    written: SchemaGenerator,
    by_name: Map<String, Value>,
}

/// A method that is being described.
pub(super) struct Described<'a> {
    entry: &'a mut Value,
    of_results: &'a mut SchemaGenerator,
}

impl Methods {
    pub(super) fn of_client<Params: Method + JsonSchema>(&mut self) -> Described<'_> {
        let entry = json!({ "sender": "client", "params": self.read.subschema_for::<Params>() });
        let entry = self.by_name.entry(Params::NAME).or_insert(entry);
        Described { entry, of_results: &mut self.written }
    }

    pub(super) fn of_process<Params: Method + JsonSchema>(&mut self) -> Described<'_> {
        let entry =
            json!({ "sender": "process", "params": self.written.subschema_for::<Params>() });
        let entry = self.by_name.entry(Params::NAME).or_insert(entry);
        Described { entry, of_results: &mut self.read }
    }
}

impl Described<'_> {
    pub(super) fn result<T: JsonSchema>(self) {
        self.entry["result"] = self.of_results.subschema_for::<T>().to_value();
    }
}

/// The JSON Schema of one line, in either direction. Its keyword `methods` has the sender, the
/// parameters and the result of each method.
pub fn schema() -> Value {
    let mut all = Methods {
        read: SchemaSettings::default().into_generator(),
        written: SchemaSettings::default().for_serialize().into_generator(),
        by_name: Map::new(),
    };
    describe_methods(&mut all);
    all.by_name["cancel"]["sender"] = "both".into();
    let data = all.written.subschema_for::<FaultData>();
    let mut events = llm_do_ui_adapter::json_schema();
    for event in events["oneOf"].as_array().into_iter().flatten().map(|it| &it["properties"]) {
        let name = event["method"]["const"].as_str().unwrap_or_default();
        all.by_name.insert(name.into(), json!({ "sender": "process", "params": event["params"] }));
    }
    let mut definitions = events["$defs"].as_object_mut().map(std::mem::take).unwrap_or_default();
    definitions.extend(all.written.take_definitions(true));
    definitions.extend(all.read.take_definitions(true));

    let call = |(name, method): (&String, &Value)| {
        let params = json!({ "$ref": format!("#/methods/{name}/params") });
        let id = if method.get("result").is_some() { &["id"][..] } else { &[] };
        let required = [&["method", "params"], id].concat();
        json!({ "properties": { "method": { "const": name }, "params": params }, "required": required })
    };
    let error = json!({
        "type": "object",
        "properties": { "code": { "type": "integer" }, "message": { "type": "string" }, "data": data },
        "required": ["code", "message"],
    });
    let responses = [
        json!({ "required": ["id", "result"] }),
        json!({ "properties": { "error": error }, "required": ["id", "error"] }),
    ];
    json!({
        "$schema": events["$schema"],
        "title": "llm-do rpc message",
        "protocol": VERSION,
        "maxMessageBytes": llm_do_jsonrpc::MAX_LINE_BYTES,
        "type": "object",
        "properties": { "jsonrpc": { "const": "2.0" }, "id": { "type": ["integer", "null"], "minimum": 0 } },
        "required": ["jsonrpc"],
        "anyOf": all.by_name.iter().map(call).chain(responses).collect::<Vec<_>>(),
        "methods": all.by_name,
        "$defs": definitions,
    })
}
