//! The OpenAPI 3.1 document, made from the declarations that serve the routes.

use schemars::{
    JsonSchema, Schema, SchemaGenerator,
    generate::SchemaSettings,
    transform::{Transform, transform_subschemas},
};
use serde_json::{Map, Value, json};

use super::{Area, Entry, Nothing, Operation, WORKSPACE_ID};

pub(super) fn document<'a>(entries: impl Iterator<Item = &'a Entry>, base_path: &str) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut inputs = settings.clone().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut replies = settings.for_serialize().into_generator();
    let mut paths = json!({});
    for entry in entries {
        let Operation { method, path, .. } = entry.operation;
        let (method, described) = (method.to_ascii_lowercase(), describe(entry, &mut inputs, &mut replies));
        if let Some(qualified) = entry.operation.qualified_path() {
            paths[qualified][&method] = in_one_workspace(described.clone(), entry.operation.id);
        }
        paths[path][method] = described;
    }
    let mut schemas = replies.take_definitions(true);
    for schema in schemas.values_mut() {
        *schema = plain(schema.take().try_into().unwrap_or_default());
    }
    schemas.insert("Problem".to_owned(), problem_schema());
    json!({
        "openapi": "3.1.0",
        "info": { "title": "acpd", "version": env!("CARGO_PKG_VERSION"), "description": "Sessions of ACP coding agents, and their workspaces." },
        "servers": [{ "url": if base_path.is_empty() { "/" } else { base_path } }],
        "security": [{ "token": [] }],
        "paths": paths,
        "components": { "schemas": schemas, "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
    })
}

fn describe(entry: &Entry, inputs: &mut SchemaGenerator, replies: &mut SchemaGenerator) -> Value {
    let (operation, [parameters, body, reply]) = (&entry.operation, entry.schemas);
    let json_content = |schema: Value| json!({ "application/json": { "schema": schema } });
    let refusal = json_content(json!({ "$ref": "#/components/schemas/Problem" }));
    let mut responses = json!({
        "4XX": { "description": "The request was refused", "content": refusal },
        "5XX": { "description": "The agent or the daemon cannot do it", "content": refusal },
    });
    for status in operation.statuses {
        let media: Map<_, _> = operation.media.iter().map(|media| ((*media).to_owned(), json!({}))).collect();
        responses[status.to_string()] = match status {
            204 => json!({ "description": "Done" }),
            _ if media.is_empty() => {
                json!({ "description": "Success", "content": json_content(plain(reply(replies))) })
            }
            _ => json!({ "description": "Success", "content": media }),
        };
    }
    let mut described = json!({
        "operationId": operation.id,
        "summary": operation.summary,
        "tags": [format!("{:?}", operation.area)],
        "x-role": operation.action.role(),
        "x-acp-methods": Vec::from_iter(operation.rpc.into_iter().chain(operation.sdk)),
        "parameters": describe_parameters(operation, &parameters(inputs)),
        "responses": responses,
    });
    let body = body(inputs);
    if operation.is_upload {
        described["requestBody"] =
            json!({ "required": true, "content": { "application/octet-stream": { "schema": body } } });
    } else if body != Nothing::json_schema(inputs) {
        described["requestBody"] =
            json!({ "required": body.get("required").is_some(), "content": json_content(plain(body)) });
    }
    described
}

fn in_one_workspace(mut described: Value, id: &str) -> Value {
    described["operationId"] = format!("{id}InWorkspace").into();
    described["x-acp-methods"] = json!([]);
    if let Some(parameters) = described["parameters"].as_array_mut() {
        parameters
            .insert(0, json!({ "name": WORKSPACE_ID, "in": "path", "required": true, "schema": { "type": "string" } }));
    }
    described
}

fn describe_parameters(operation: &Operation, schema: &Schema) -> Vec<Value> {
    let is_required =
        |name: &str| schema.get("required").and_then(Value::as_array).is_some_and(|names| names.contains(&name.into()));
    let describe = |(name, schema): (&String, &Value)| {
        let is_in_path = operation.path.contains(&format!("{{{name}}}"));
        json!({ "name": name, "in": if is_in_path { "path" } else { "query" }, "required": is_required(name), "schema": not_null(&plain(schema.clone().try_into().unwrap_or_default())) })
    };
    let header = |name: &str, pattern: &str| json!({ "name": name, "in": "header", "schema": { "type": "string", "pattern": pattern } });
    let mut parameters: Vec<_> =
        schema.get("properties").and_then(Value::as_object).into_iter().flatten().map(describe).collect();
    if operation.area.is_of_folder() {
        let name = if operation.area == Area::Files { "sessionId" } else { "agent" };
        parameters.push(json!({ "name": name, "in": "query", "schema": { "type": "string" } }));
    }
    parameters.push(header("X-Qwen-Client-Id", "^[A-Za-z0-9._:-]{0,128}$"));
    if operation.media.contains(&"text/event-stream") {
        parameters.extend([header("Last-Event-ID", "^[0-9]+$"), header("X-Qwen-Event-Epoch", "^[A-Za-z0-9_-]{1,64}$")]);
    }
    parameters
}

/// A URL has no null: an optional parameter is left out.
fn not_null(schema: &Value) -> Value {
    let mut schema = schema["anyOf"].get(0).unwrap_or(schema).clone();
    if let Some(first) = schema["type"].get(0).cloned() {
        schema["type"] = first;
    }
    if let Some(values) = schema.get_mut("enum").and_then(Value::as_array_mut) {
        values.retain(|value| !value.is_null());
    }
    schema
}

/// The same schema, in the forms that generators of clients understand.
fn plain(mut schema: Schema) -> Value {
    Plainer.transform(&mut schema);
    schema.into()
}

struct Plainer;

impl Transform for Plainer {
    fn transform(&mut self, schema: &mut Schema) {
        if schema.as_bool() == Some(false) {
            return;
        }
        let members = schema.ensure_object();
        if members.get("type").is_some_and(|kind| kind == "array") {
            members.entry("items").or_insert_with(|| json!({}));
        }
        if let Some(choices) = members.get("oneOf").and_then(string_choices) {
            members.remove("oneOf");
            members.extend([("type".to_owned(), "string".into()), ("enum".to_owned(), choices.into())]);
        }
        transform_subschemas(self, schema);
    }
}

/// The strings of a `oneOf` whose every branch is one string or a list of them.
fn string_choices(branches: &Value) -> Option<Vec<Value>> {
    let mut choices = Vec::new();
    for branch in branches.as_array()? {
        match branch.get("const") {
            Some(choice) => choices.push(choice.clone()),
            None => choices.extend(branch.get("enum")?.as_array()?.iter().cloned()),
        }
    }
    choices.iter().all(Value::is_string).then_some(choices)
}

fn problem_schema() -> Value {
    json!({
        "type": "object",
        "required": ["error"],
        "properties": {
            "error": { "type": "string", "description": "The cause, for people" },
            "code": { "type": ["string", "integer"], "description": "The kind of failure, or the agent's JSON-RPC code" },
            "errorKind": { "type": "string", "description": "The kind of failure, on the file routes" },
        },
    })
}
