//! The OpenAPI document, from the types.

use schemars::{Schema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{Response, StreamEvent};
use crate::{
    chat::{ChatChunk, ChatCompletion},
    compact::{CompactRequest, Compacted},
    error::ApiError,
    idempotency,
    request::{ChatRequest, ResponseRequest},
    routes::{Deleted, ModelEntry, ModelList},
    stored::ItemList,
};

fn content(json: Option<&Schema>, events: Option<&Schema>) -> Value {
    let kinds = [("application/json", json), ("text/event-stream", events)];
    kinds
        .into_iter()
        .filter_map(|(kind, schema)| Some((kind, json!({ "schema": schema? }))))
        .collect()
}

fn parameter(name: &str, place: &str, kind: &str) -> Value {
    json!({ "name": name, "in": place, "required": place == "path", "schema": { "type": kind } })
}

pub(crate) fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut taken, mut given) =
        (settings.clone().into_generator(), settings.for_serialize().into_generator());
    let (response, event) =
        (given.subschema_for::<Response>(), given.subschema_for::<StreamEvent>());
    let error = json!({ "description": "An error.", "content": content(Some(&given.subschema_for::<ApiError>()), None) });
    let operation = |id: &str, summary: &str, parameters: Value, reply: Value| {
        let responses =
            json!({ "200": { "description": "Done.", "content": reply }, "default": error });
        json!({ "operationId": id, "summary": summary, "parameters": parameters, "responses": responses })
    };
    let with_body = |mut operation: Value, body: Schema| {
        operation["requestBody"] =
            json!({ "required": true, "content": content(Some(&body), None) });
        operation
    };
    let text = json!({ "text/plain": { "schema": { "type": "string" } } });
    let open = |id, summary| {
        let mut operation = operation(id, summary, json!([]), text.clone());
        operation["security"] = json!([]);
        operation
    };
    let (id, query) =
        (parameter("id", "path", "string"), |name, kind| parameter(name, "query", kind));
    let bounded = |mut parameter: Value, bounds: Value| {
        parameter["schema"]
            .as_object_mut()
            .into_iter()
            .for_each(|schema| schema.extend(bounds.as_object().cloned().unwrap_or_default()));
        parameter
    };
    let key = json!([bounded(
        parameter(idempotency::HEADER, "header", "string"),
        json!({ "minLength": 1, "maxLength": 255 })
    )]);
    let after_event =
        bounded(query("starting_after", "integer"), json!({ "minimum": 0, "maximum": i64::MAX }));
    let limit = bounded(query("limit", "integer"), json!({ "minimum": 1, "maximum": 100 }));
    let order = bounded(query("order", "string"), json!({ "enum": ["asc", "desc"] }));
    let only = |schema: Schema| content(Some(&schema), None);
    let chat_reply = content(
        Some(&given.subschema_for::<ChatCompletion>()),
        Some(&given.subschema_for::<ChatChunk>()),
    );
    let paths = json!({
        "/v1/responses": {
            "post": with_body(operation("createResponse", "Runs an agent. A GET of this route opens a WebSocket that takes the same requests.", key.clone(), content(Some(&response), Some(&event))), taken.subschema_for::<ResponseRequest>()),
        },
        "/v1/responses/compact": {
            "post": with_body(operation("compactResponse", "Summarises a conversation as one item.", json!([]), only(given.subschema_for::<Compacted>())), taken.subschema_for::<CompactRequest>()),
        },
        "/v1/responses/{id}": {
            "get": operation("getResponse", "A stored response, or its stream.", json!([id, query("stream", "boolean"), after_event]), content(Some(&response), Some(&event))),
            "delete": operation("deleteResponse", "Removes a stored response.", json!([id]), only(given.subschema_for::<Deleted>())),
        },
        "/v1/responses/{id}/input_items": {
            "get": operation("listInputItems", "The input that a response was given.", json!([id, limit, order, query("after", "string")]), only(given.subschema_for::<ItemList>())),
        },
        "/v1/responses/{id}/cancel": { "post": operation("cancelResponse", "Stops a response that is under way.", json!([id]), only(response.clone())) },
        "/v1/chat/completions": {
            "post": with_body(operation("createChatCompletion", "Runs an agent, for clients that speak only Chat Completions.", key, chat_reply), taken.subschema_for::<ChatRequest>()),
        },
        "/v1/models": { "get": operation("listModels", "The agents.", json!([]), only(given.subschema_for::<ModelList>())) },
        "/v1/models/{id}": { "get": operation("getModel", "One agent.", json!([id]), only(given.subschema_for::<ModelEntry>())) },
        "/healthz": { "get": open("health", "200 while the process lives.") },
        "/readyz": { "get": open("readiness", "200 while it takes runs, and 503 once it is shutting down.") },
        "/metrics": { "get": operation("metrics", "Counters, in Prometheus's text format.", json!([]), text.clone()) },
        "/openapi.json": { "get": operation("openapi", "This document.", json!([]), json!({ "application/json": {} })) },
    });

    let mut schemas: Map<_, _> =
        given.take_definitions(true).into_iter().chain(taken.take_definitions(true)).collect();
    let variants = schemas["StreamEvent"]["oneOf"].as_array().into_iter().flatten();
    let types: Value =
        variants.map(|variant| variant["properties"]["type"]["const"].clone()).collect();
    schemas.insert("StreamEventType".into(), json!({ "description": "Every `type` of event that is sent.", "type": "string", "enum": types }));
    schemas.sort_keys();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "llm-do", "version": "1", "description": "A project's agents, behind OpenAI's Responses and Chat Completions APIs." },
        "security": [{}, { "key": [] }],
        "paths": paths,
        "components": { "securitySchemes": { "key": { "type": "http", "scheme": "bearer" } }, "schemas": schemas },
    })
}
