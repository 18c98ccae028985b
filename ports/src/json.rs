//! JSON that passes through acpd as its author spelled it.
//!
//! `serde_json::Value` would reorder keys, round large numbers and refuse half a surrogate pair.

use std::{borrow::Cow, fmt};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

/// Levels of arrays and objects allowed in any message. Clients parse recursively.
const MAX_NESTING: usize = 128;

/// One valid JSON value on one line.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct RawJson(Box<RawValue>);

impl RawJson {
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("acpd's types have string keys and always serialise"))
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }
}

impl From<Box<RawValue>> for RawJson {
    /// Line breaks would split a stdio line or an SSE frame. JSON allows them only between tokens.
    fn from(raw: Box<RawValue>) -> Self {
        if memchr::memchr2(b'\n', b'\r', raw.get().as_bytes()).is_none() {
            return Self(raw);
        }
        Self(RawValue::from_string(raw.get().replace(['\n', '\r'], " ")).expect("only white space has changed"))
    }
}

impl From<RawJson> for String {
    fn from(json: RawJson) -> Self {
        Box::<str>::from(json.0).into()
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::from)
    }
}

impl PartialEq for RawJson {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl fmt::Debug for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A JSON object whose members can be read and replaced one by one. The others stay untouched, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RawObject(IndexMap<String, RawJson>);

impl RawObject {
    /// The member `key`, if it is present and is a `T`.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Option<T> {
        self.0.get(key)?.parse().ok()
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get::<LossyText>(key).map(|text| text.0)
    }

    pub fn set(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.0.insert(key.to_owned(), RawJson::of(value));
    }

    pub fn with(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        self.set(key, value);
        self
    }

    /// Leaves the member out if there is no `value`.
    pub fn with_optional(self, key: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.with(key, &value),
            None => self,
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<RawJson> {
        self.0.shift_remove(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawJson)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }
}

impl FromIterator<(String, RawJson)> for RawObject {
    fn from_iter<I: IntoIterator<Item = (String, RawJson)>>(members: I) -> Self {
        Self(members.into_iter().collect())
    }
}

impl JsonSchema for RawObject {
    fn schema_name() -> Cow<'static, str> {
        "Object".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object" })
    }
}

/// A JSON string in which half a surrogate pair reads as U+FFFD. JavaScript agents send one when they cut an emoji.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct LossyText(pub String);

impl<'de> Deserialize<'de> for LossyText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = LossyText;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<LossyText, E> {
                Ok(LossyText(String::from_utf8_lossy(bytes).into_owned()))
            }
        }
        deserializer.deserialize_bytes(Visitor)
    }
}

/// Whether `json` nests deeper than 128 levels. serde_json applies no limit to raw values.
pub fn nests_too_deep(json: &[u8]) -> bool {
    if json.len() <= 2 * MAX_NESTING {
        return false;
    }
    let mut depth = 0usize;
    outside_strings(json).any(|byte| {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_NESTING
    })
}

/// Whether `json` has more than `limit` members and items. Once parsed, each takes far more memory than its text.
pub fn has_more_values_than(json: &[u8], limit: usize) -> bool {
    json.len() > 2 * limit && outside_strings(json).filter(|byte| *byte == b',').nth(limit).is_some()
}

fn outside_strings(json: &[u8]) -> impl Iterator<Item = u8> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let byte = *json.get(at)?;
        at = if byte == b'"' { end_of_string(json, at + 1) + 1 } else { at + 1 };
        Some(byte)
    })
}

fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found;
        if json[at] == b'"' {
            return at;
        }
        at += 2;
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_is_counted_outside_strings_only() {
        let nested = |levels| format!("{}\"\\\"[[[\"{}", "[".repeat(levels), "]".repeat(levels));
        assert!(!nests_too_deep(nested(MAX_NESTING).as_bytes()));
        assert!(nests_too_deep(nested(MAX_NESTING + 1).as_bytes()));
    }

    #[test]
    fn values_are_counted_outside_strings_only() {
        assert!(!has_more_values_than(br#"["a,b,c,d,e",1]"#, 3));
        assert!(has_more_values_than(b"[{},{},{},{},{}]", 3));
    }

    #[test]
    fn an_object_keeps_the_spelling_of_members_that_were_not_set() {
        let object: RawObject = serde_json::from_str("{\"z\":1e3,\"cut\":\"\\ud83e\",\"a\":[\n1]}").expect("an object");
        assert_eq!(RawJson::of(&object.with("id", "x")).as_str(), r#"{"z":1e3,"cut":"\ud83e","a":[ 1],"id":"x"}"#);
    }
}
