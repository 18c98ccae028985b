//! The JSON-RPC 2.0 envelope, shared by the agent's pipe and `/acp`. Ids and payloads stay as they were spelled.

use std::borrow::Cow;

use acpd_ports::{LossyText, RawJson, RawObject, RpcFault, nests_too_deep};
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

pub(crate) const PARSE_ERROR: i32 = -32700;
pub(crate) const INVALID_REQUEST: i32 = -32600;
pub(crate) const METHOD_NOT_FOUND: i32 = -32601;
pub(crate) const INVALID_PARAMS: i32 = -32602;
pub(crate) const INTERNAL_ERROR: i32 = -32603;
pub(crate) const UNAUTHORIZED: i32 = -32001;
pub(crate) const RESOURCE_NOT_FOUND: i32 = -32002;
pub(crate) const FORBIDDEN: i32 = -32003;

#[derive(Debug, PartialEq)]
pub(crate) enum Message<'a> {
    /// A request, or without an id a notification. Absent params are `{}`.
    Call {
        id: Option<RawJson>,
        method: Cow<'a, str>,
        params: RawJson,
    },
    Response {
        id: RawJson,
        outcome: Result<RawJson, RpcFault>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("the message is not JSON")]
    NotJson,
    #[error("batches are not supported; send one message at a time")]
    Batch,
    #[error("the message nests deeper than 128 levels")]
    TooDeep,
    #[error("expected a JSON-RPC 2.0 request, notification or response, with a string or a number as its id")]
    Invalid,
    /// Answering it could start an endless exchange of errors.
    #[error("it is an error about a message whose id the peer could not read")]
    Unanswerable,
}

#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(borrow)]
    jsonrpc: Text<'a>,
    #[serde(borrow, default, deserialize_with = "present")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<Text<'a>>,
    params: Option<RawJson>,
    #[serde(default, deserialize_with = "present")]
    result: Option<RawJson>,
    error: Option<RawJson>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Message<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, Flaw> {
        if nests_too_deep(text.as_bytes()) {
            return Err(Flaw::TooDeep);
        }
        let first = text.trim_start().bytes().next();
        let frame = serde_json::from_str::<Frame<'a>>(text).ok().filter(|_| first == Some(b'{'));
        let Some(Frame { jsonrpc, id, method, params, result, error }) = frame else {
            serde_json::from_str::<IgnoredAny>(text).map_err(|_| Flaw::NotJson)?;
            return Err(if first == Some(b'[') { Flaw::Batch } else { Flaw::Invalid });
        };
        let is_id = |id: &RawValue| id.get().starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit());
        if method.is_none() && error.is_some() && id.is_some_and(|id| id.get() == "null") {
            return Err(Flaw::Unanswerable);
        }
        if jsonrpc.0 != "2.0" || !id.is_none_or(is_id) {
            return Err(Flaw::Invalid);
        }
        match (id.map(|id| RawJson::from(id.to_owned())), method, result, error) {
            (id, Some(Text(method)), ..) => {
                Ok(Self::Call { id, method, params: params.unwrap_or_else(|| RawJson::of(&RawObject::default())) })
            }
            (Some(id), None, Some(result), None) => Ok(Self::Response { id, outcome: Ok(result) }),
            (Some(id), None, result, Some(error)) if result.as_ref().is_none_or(|result| result.as_str() == "null") => {
                let malformed = |_| fault(INTERNAL_ERROR, "a malformed error", Some(error.clone()));
                Ok(Self::Response { id, outcome: Err(error.parse().unwrap_or_else(malformed)) })
            }
            _ => Err(Flaw::Invalid),
        }
    }
}

impl Flaw {
    pub(crate) fn response(self) -> String {
        let code = if self == Self::NotJson { PARSE_ERROR } else { INVALID_REQUEST };
        failure(None, &fault(code, self.to_string(), None))
    }
}

pub(crate) fn fault(code: i32, message: impl Into<String>, data: Option<RawJson>) -> RpcFault {
    RpcFault { code: code.into(), message: LossyText(message.into()), data }
}

pub(crate) fn request(id: &impl Serialize, method: &str, params: &str) -> String {
    let (id, method) = (RawJson::of(id), RawJson::of(method));
    format!(r#"{{"jsonrpc":"2.0","id":{},"method":{},"params":{params}}}"#, id.as_str(), method.as_str())
}

pub(crate) fn notification(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":{},"params":{params}}}"#, RawJson::of(method).as_str())
}

pub(crate) fn success(id: &RawJson, result: &RawJson) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"result":{}}}"#, id.as_str(), result.as_str())
}

pub(crate) fn failure(id: Option<&RawJson>, fault: &RpcFault) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"error":{}}}"#, RawJson::of(&id).as_str(), RawJson::of(fault).as_str())
}

/// Tells a member that is `null` from one that is absent.
fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_flawed_message_is_told_apart_by_its_kind() {
        for (text, flaw) in [
            ("{", Flaw::NotJson),
            (r#"["2.0",1,"a",{},null,null]"#, Flaw::Batch),
            (r#"{"level":"info","id":1,"method":"GET"}"#, Flaw::Invalid),
            (r#"{"jsonrpc":"2.0","id":null,"method":"a"}"#, Flaw::Invalid),
            (r#"{"jsonrpc":"2.0","id":1}"#, Flaw::Invalid),
            (r#"{"jsonrpc":"2.0","id":1,"result":{},"error":{"code":1}}"#, Flaw::Invalid),
            (&"[".repeat(300), Flaw::TooDeep),
        ] {
            assert_eq!(Message::parse(text), Err(flaw), "{text}");
        }
    }

    #[test]
    fn an_id_comes_back_as_it_was_spelled() {
        let Ok(Message::Response { id, outcome: Ok(result) }) =
            Message::parse(r#"{"result":null,"id":-90071992547409930,"jsonrpc":"2.0"}"#)
        else {
            panic!("expected a response");
        };
        assert_eq!(success(&id, &result), r#"{"jsonrpc":"2.0","id":-90071992547409930,"result":null}"#);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_message_is_refused_or_can_be_sent_on(at in 0..70usize, cut in 0..4usize, noise in prop::collection::vec(any::<u8>(), 0..6)) {
            let mut bytes = br#"{"jsonrpc":"2.0","id":"a\n","method":"session/x","params":{"a":[1e3,"\ud83e"]}}"#.to_vec();
            bytes.splice(at..at + cut, noise);
            let text = String::from_utf8_lossy(&bytes);
            match Message::parse(&text) {
                Ok(Message::Call { id: Some(id), method, params }) => {
                    let sent = request(&id, &method, params.as_str());
                    prop_assert!(!sent.contains('\n'));
                    prop_assert_eq!(Message::parse(&sent), Message::parse(&text));
                }
                outcome => prop_assert_eq!(outcome == Err(Flaw::NotJson), serde_json::from_str::<IgnoredAny>(&text).is_err()),
            }
        }
    }
}
