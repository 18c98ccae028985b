use eventsource_stream::Eventsource;
use futures_util::{StreamExt, future::ready, stream::BoxStream};
use reqwest::{RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};

use crate::within_patience;

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// Text, if it is not JSON.
    pub body: Value,
}

pub struct Events(BoxStream<'static, Value>);

impl Client {
    pub fn new(url: String, token: Option<&str>) -> Self {
        let http = acpd_adapters::http_client(&url.parse().expect("a URL")).build().expect("a client");
        Self { url, http, headers: Vec::from_iter(token.map(|token| ("authorization", format!("Bearer {token}")))) }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let others = self.headers.iter().filter(|(other, _)| *other != name).cloned();
        Self { headers: others.chain([(name, value.to_owned())]).collect(), ..self.clone() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self.http.request(method.parse().expect("a method"), format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    pub async fn send(request: RequestBuilder) -> Reply {
        let response = within_patience("a response", request.send()).await.expect("a response");
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.expect("a body");
        Reply { status, headers, body: serde_json::from_str(&text).unwrap_or(text.into()) }
    }

    pub async fn get(&self, path: &str) -> Reply {
        Self::send(self.request("GET", path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Self::send(self.request("POST", path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Self::send(self.request("DELETE", path)).await
    }

    pub async fn session(&self) -> String {
        self.session_with(json!({})).await
    }

    /// A new session, with these members in its request.
    pub async fn session_with(&self, mut body: Value) -> String {
        body["sessionScope"] = "thread".into();
        self.post("/session", body).await.text_at("sessionId")
    }

    /// `script` is text, or a list of the scripted agent's steps. Gives the prompt's id.
    pub async fn prompt(&self, session: &str, script: Value) -> String {
        let text = script.as_str().map_or_else(|| script.to_string(), str::to_owned);
        self.post(&format!("/session/{session}/prompt"), json!({ "prompt": [{ "type": "text", "text": text }] }))
            .await
            .text_at("promptId")
    }

    /// Runs a prompt to its end, and gives the events from its start on.
    pub async fn turn(&self, session: &str, script: Value) -> Vec<Value> {
        let mut events = self.events(session, None).await;
        self.prompt(session, script).await;
        events.turn().await
    }

    pub async fn vote(&self, request: &Value, option: &str) -> Reply {
        let path = format!("/permission/{}", request["data"]["requestId"].as_str().expect("a permission request"));
        self.post(&path, json!({ "outcome": { "outcome": "selected", "optionId": option } })).await
    }

    pub async fn events(&self, session: &str, after: Option<u64>) -> Events {
        let request = self.request("GET", &format!("/session/{session}/events"));
        let response = after
            .iter()
            .fold(request, |request, id| request.header("last-event-id", *id))
            .send()
            .await
            .expect("a stream");
        assert_eq!(response.status(), 200);
        let parse = |frame: eventsource_stream::Event| serde_json::from_str(&frame.data).expect("an event is JSON");
        Events(response.bytes_stream().eventsource().scan((), move |(), frame| ready(frame.ok().map(parse))).boxed())
    }

    /// All events so far.
    pub async fn replay(&self, session: &str) -> Vec<Value> {
        let mut events = self.events(session, Some(0)).await.through(&["replay_complete"]).await;
        events.pop();
        events
    }
}

impl Reply {
    pub fn text_at(&self, key: &str) -> String {
        self.body[key].as_str().unwrap_or_else(|| panic!("no {key} in {self:?}")).to_owned()
    }

    /// The status, and the code or kind of the error.
    pub fn refusal(&self) -> (u16, &str) {
        (self.status, self.body["code"].as_str().or(self.body["errorKind"].as_str()).unwrap_or_default())
    }
}

impl Events {
    /// `None` at the end of the stream.
    pub async fn next(&mut self) -> Option<Value> {
        within_patience("an event", self.0.next()).await
    }

    /// The events up to the next one of these types, and that one.
    pub async fn through(&mut self, types: &[&str]) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        while !events.last().is_some_and(|event| types.iter().any(|wanted| event["type"] == *wanted)) {
            events.push(self.next().await.unwrap_or_else(|| panic!("the stream ended before {types:?}")));
        }
        events
    }

    pub async fn next_of(&mut self, wanted: &str) -> Value {
        self.through(&[wanted]).await.pop().expect("it ends with that event")
    }

    pub async fn turn(&mut self) -> Vec<Value> {
        self.through(&["turn_complete", "turn_error"]).await
    }
}

/// What the agent said in these events.
pub fn said(events: &[Value]) -> String {
    let chunks = events
        .iter()
        .map(|event| &event["data"]["update"])
        .filter(|update| update["sessionUpdate"] == "agent_message_chunk");
    chunks.filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
}
