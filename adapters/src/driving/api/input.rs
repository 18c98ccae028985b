//! From a request to a handler's types. An error names the field and what was expected.

use std::marker::PhantomData;

use acpd_core::session::ContextLoss;
use acpd_ports::{RawJson, has_more_values_than, nests_too_deep};
use bytes::Bytes;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeOwned, Error as _, IntoDeserializer, Visitor,
        value::{Error, MapDeserializer},
    },
    forward_to_deserialize_any,
};

use super::Failure;

/// Of a request. The largest real ones have a few thousand.
pub(crate) const MAX_VALUES: usize = 100_000;

pub(crate) enum Input {
    /// The parameters of the path and the query, and the body.
    Rest(Vec<(String, String)>, Bytes),
    Rpc(RawJson),
}

/// What a handler takes as the body of its request.
pub(super) trait Body: Sized {
    fn of(input: &Input) -> Result<Self, Failure>;

    fn schema(generator: &mut SchemaGenerator) -> Schema;
}

/// A body that is a file's bytes.
pub(super) struct Upload(pub Bytes);

impl<T: DeserializeOwned + JsonSchema> Body for T {
    fn of(input: &Input) -> Result<Self, Failure> {
        match input {
            Input::Rest(_, body) => from_json(if body.trim_ascii().is_empty() { b"{}" } else { body }),
            Input::Rpc(params) => from_json(params.as_str().as_bytes()),
        }
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        Self::json_schema(generator)
    }
}

impl Body for Upload {
    fn of(input: &Input) -> Result<Self, Failure> {
        match input {
            Input::Rest(_, body) => Ok(Self(body.clone())),
            Input::Rpc(_) => Err(Failure::NotImplemented("an upload needs REST")),
        }
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "binary" })
    }
}

/// No parameters, no body, or no reply.
#[derive(serde::Serialize, Deserialize, JsonSchema)]
pub(crate) struct Nothing {}

/// A body with the fields of two types. It is read once for each, since serde's `flatten` would lose the name of a bad field.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent, bound = "")]
#[schemars(bound = "A: JsonSchema, B: JsonSchema")]
pub(crate) struct Halves<A, B> {
    #[schemars(with = "Flattened<A, B>")]
    body: RawJson,
    #[serde(skip)]
    halves: PhantomData<fn() -> (A, B)>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes the body")]
struct Flattened<A, B> {
    #[serde(flatten)]
    first: A,
    #[serde(flatten)]
    second: B,
}

impl<A: DeserializeOwned, B: DeserializeOwned> Halves<A, B> {
    pub(crate) fn parse(&self) -> Result<(A, B), Failure> {
        Ok((from_json(self.body.as_str().as_bytes())?, from_json(self.body.as_str().as_bytes())?))
    }
}

impl Input {
    /// A parameter of the URL.
    pub(crate) fn in_url(&self, wanted: &str) -> Option<&str> {
        let Self::Rest(pairs, _) = self else { return None };
        pairs.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Rest(_, body) => body.len(),
            Self::Rpc(params) => params.as_str().len(),
        }
    }

    pub(super) fn parameters<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        match self {
            Self::Rest(pairs, _) => from_pairs(pairs),
            Self::Rpc(params) => from_json(params.as_str().as_bytes()),
        }
    }
}

pub(crate) fn from_pairs<T: DeserializeOwned>(pairs: &[(String, String)]) -> Result<T, Failure> {
    let members = MapDeserializer::new(pairs.iter().map(|(name, value)| (name.as_str(), Text(value))));
    serde_path_to_error::deserialize(members).map_err(|error| flaw(error.path(), error.inner().to_string()))
}

pub(crate) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Failure> {
    let json = object_in(json)?;
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    let value =
        serde_path_to_error::deserialize(&mut deserializer).map_err(|error| json_flaw(error.path(), error.inner()))?;
    deserializer.end().map_err(|error| not_json(&error))?;
    Ok(value)
}

fn object_in(json: &[u8]) -> Result<&[u8], Failure> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json).trim_ascii_start();
    match json.first() {
        _ if nests_too_deep(json) => Err(Failure::input("", "the JSON nests deeper than 128 levels")),
        _ if has_more_values_than(json, MAX_VALUES) => Err(Failure::input("", "the JSON has more than 100,000 values")),
        Some(b'{') => Ok(json),
        _ => Err(Failure::input("", "expected a JSON object")),
    }
}

fn json_flaw(path: &serde_path_to_error::Path, error: &serde_json::Error) -> Failure {
    // serde_json calls a wrong type for an enum a syntax error.
    if error.is_data() || (path.iter().next().is_some() && error.to_string().starts_with("expected value")) {
        return flaw(path, error.to_string());
    }
    not_json(error)
}

fn not_json(error: &serde_json::Error) -> Failure {
    Failure::input("", format!("the body is not valid JSON: {error}"))
}

fn flaw(path: &serde_path_to_error::Path, cause: String) -> Failure {
    const MAX_CAUSE_BYTES: usize = 300;
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
    match (path.iter().next(), cause.strip_prefix("missing field `").map(|name| name.trim_end_matches('`'))) {
        (None, Some(name)) => Failure::input(name, format!("{name}: expected a value, and there is none")),
        (None, None) => Failure::input("", cause),
        // The cause may quote the value, which can be long.
        (Some(field), _) => {
            let cause = &cause[cause.ceil_char_boundary(cause.len().saturating_sub(MAX_CAUSE_BYTES))..];
            Failure::input(&field.to_string(), format!("{path}: {cause}"))
        }
    }
}

/// A value in a URL. A number is digits only, and a flag is `1` or `true`.
struct Text<'a>(&'a str);

impl<'de> IntoDeserializer<'de> for Text<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Text<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(matches!(self.0, "1" | "true"))
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let number = self.0.parse().ok().filter(|_| !self.0.starts_with('+'));
        visitor.visit_u64(number.ok_or_else(|| Error::custom("expected a whole number, in digits"))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// From the field `allowContextLoss`.
pub(crate) fn context_loss(is_allowed: Option<bool>) -> ContextLoss {
    if is_allowed == Some(true) { ContextLoss::Allowed } else { ContextLoss::Refused }
}
