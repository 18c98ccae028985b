//! An agent's `elicitation/create`: a form or a link, shown as questions whose answers are texts.

use acpd_ports::{LossyText, RawJson, RawObject};
use serde::Serialize;

pub(super) const ACCEPT: &str = "accept";
pub(super) const DECLINE: &str = "decline";
/// Beside a choice, it takes an answer that is none of the choices.
const CUSTOM_SUFFIX: &str = "_custom";

pub(super) struct Form {
    message: String,
    /// `None` for a form.
    url: Option<String>,
    fields: Vec<Field>,
}

struct Field {
    name: String,
    schema: RawObject,
    choices: Vec<Choice>,
    is_required: bool,
    /// The name of the property for an answer in the user's own words.
    custom: Option<String>,
}

#[derive(Serialize)]
struct Choice {
    label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip)]
    value: RawJson,
}

impl Form {
    /// `None` for a mode that acpd does not know.
    pub(super) fn parse(params: &RawObject) -> Option<Self> {
        let message = params.text("message").unwrap_or_default();
        match params.text("mode").as_deref() {
            Some("url") => Some(Self { message, url: Some(params.text("url")?), fields: Vec::new() }),
            Some("form") | None => {
                Some(Self { message, url: None, fields: fields_of(&params.get("requestedSchema")?) })
            }
            Some(_) => None,
        }
    }

    pub(super) fn title(&self) -> String {
        self.url.as_ref().map_or_else(|| self.message.clone(), |url| format!("{} {url}", self.message))
    }

    pub(super) fn questions(&self) -> Vec<RawObject> {
        let question = |field: &Field| {
            let only_one = (self.fields.len() == 1 && !self.message.is_empty()).then(|| self.message.clone());
            let text = field.schema.text("description").or(only_one).or_else(|| field.schema.text("title"));
            RawObject::default()
                .with("question", text.as_ref().unwrap_or(&field.name))
                .with("options", &field.choices)
                .with("multiSelect", &field.is_list())
        };
        self.fields.iter().map(question).collect()
    }

    /// The `content` for the agent, from answers by the number of their question. An error says what does not fit.
    pub(super) fn content(&self, answers: &RawObject) -> Result<Option<RawObject>, String> {
        let mut content = RawObject::default();
        for (index, field) in self.fields.iter().enumerate() {
            let misfit = |expected| format!("the answer for {:?}: expected {expected}", field.name);
            let parts = answers.get(&index.to_string()).map(|answer| field.parts_of(&answer)).unwrap_or_default();
            if parts.is_empty() && field.is_required {
                return Err(misfit("one, as it is required".to_owned()));
            }
            field.fill(&mut content, parts).map_err(misfit)?;
        }
        Ok(self.url.is_none().then_some(content))
    }
}

impl Field {
    fn is_list(&self) -> bool {
        self.schema.get("type") == Some("array")
    }

    fn choice(&self, text: &str) -> Option<&Choice> {
        let names = |choice: &Choice| [choice.label.clone(), as_text(&choice.value)];
        let by = |is_it: &dyn Fn(&String) -> bool, name| self.choices.iter().find(|choice| is_it(&names(choice)[name]));
        let (exactly, in_any_case) =
            (|name: &String| name == text, |name: &String| name.to_lowercase() == text.to_lowercase());
        by(&exactly, 0).or_else(|| by(&exactly, 1)).or_else(|| by(&in_any_case, 0)).or_else(|| by(&in_any_case, 1))
    }

    /// None for an empty answer, and several only for a list.
    fn parts_of(&self, answer: &RawJson) -> Vec<String> {
        let mut parts = match answer.parse::<Vec<RawJson>>() {
            Ok(items) => items.iter().map(as_text).collect(),
            Err(_) if self.is_list() => self.split_at_commas(&as_text(answer)),
            Err(_) => vec![as_text(answer)],
        };
        parts.retain(|part| !part.trim().is_empty());
        parts
    }

    /// A comma inside a choice parts nothing.
    fn split_at_commas(&self, mut rest: &str) -> Vec<String> {
        let mut parts = Vec::new();
        while !rest.is_empty() {
            rest = rest.trim_start();
            let leads = |label: &&str| {
                rest.strip_prefix(*label)
                    .is_some_and(|after| after.trim().is_empty() || after.trim_start().starts_with(','))
            };
            let choice = self.choices.iter().map(|choice| choice.label.as_str()).filter(leads).map(str::len).max();
            let end = rest[choice.unwrap_or(0)..].find(',').map_or(rest.len(), |at| choice.unwrap_or(0) + at);
            parts.push(rest[..end].trim().to_owned());
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        parts
    }

    /// An error is what was expected.
    fn fill(&self, content: &mut RawObject, parts: Vec<String>) -> Result<(), String> {
        let kind = if self.is_list() { self.schema.get("items").unwrap_or_default() } else { self.schema.clone() };
        let (mut values, mut own_words) = (Vec::new(), Vec::new());
        for part in parts {
            match self.choice(part.trim()) {
                Some(choice) => values.push(choice.value.clone()),
                None if self.choices.is_empty() => values.push(typed(&part, &kind)?),
                None if self.custom.is_some() => own_words.push(part),
                None => {
                    let labels = Vec::from_iter(self.choices.iter().map(|choice| choice.label.as_str()));
                    return Err(format!("one of {}", labels.join(", ")));
                }
            }
        }
        match &values[..] {
            [] => {}
            _ if self.is_list() => content.set(&self.name, &values),
            [value] => content.set(&self.name, value),
            _ => return Err("one value".to_owned()),
        }
        if let Some(custom) = self.custom.as_ref().filter(|_| !own_words.is_empty()) {
            content.set(custom, &own_words.join(", "));
        }
        Ok(())
    }
}

fn fields_of(schema: &RawObject) -> Vec<Field> {
    let properties: RawObject = schema.get("properties").unwrap_or_default();
    let required: std::collections::HashSet<String> = schema.get("required").unwrap_or_default();
    let is_free_text = |name: &String| {
        properties
            .get::<RawObject>(name)
            .is_some_and(|own| own.get("type") == Some("string") && choices_of(&own).is_empty())
    };
    let field = |(name, schema): (&str, &RawJson)| {
        let schema: RawObject = schema.parse().unwrap_or_default();
        let choices = choices_of(&schema);
        let custom =
            Some(format!("{name}{CUSTOM_SUFFIX}")).filter(|custom| !choices.is_empty() && is_free_text(custom));
        Field { name: name.to_owned(), is_required: required.contains(name), schema, choices, custom }
    };
    let mut fields = Vec::from_iter(properties.iter().map(field));
    let customs: std::collections::HashSet<_> = fields.iter().filter_map(|field| field.custom.clone()).collect();
    fields.retain(|field| !customs.contains(&field.name));
    fields
}

fn choices_of(schema: &RawObject) -> Vec<Choice> {
    if let Some(values) = schema.get::<Vec<RawJson>>("enum") {
        return values.into_iter().map(|value| Choice { label: as_text(&value), description: None, value }).collect();
    }
    let titled = |branch: RawObject| {
        let value: RawJson = branch.get("const")?;
        let label = branch.text("title").unwrap_or_else(|| as_text(&value));
        Some(Choice { label, description: branch.text("description"), value })
    };
    match schema.get::<Vec<RawObject>>("oneOf").or_else(|| schema.get("anyOf")) {
        Some(branches) => branches.into_iter().filter_map(titled).collect(),
        None => schema.get("items").map(|items| choices_of(&items)).unwrap_or_default(),
    }
}

/// `text` in the type of `schema`. An error is what was expected.
fn typed(text: &str, schema: &RawObject) -> Result<RawJson, String> {
    match schema.get("type").unwrap_or("string") {
        "boolean" => match text.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" => Ok(RawJson::of(&true)),
            "false" | "no" => Ok(RawJson::of(&false)),
            _ => Err("yes or no".to_owned()),
        },
        kind @ ("integer" | "number") => {
            let whole = text.trim().parse::<i64>().ok();
            let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
            let number = number.filter(|_| kind == "number" || whole.is_some());
            let number = number.ok_or(if kind == "number" { "a number" } else { "a whole number" })?;
            if let Some(minimum) = schema.get::<f64>("minimum").filter(|minimum| number < *minimum) {
                return Err(format!("at least {minimum}"));
            }
            if let Some(maximum) = schema.get::<f64>("maximum").filter(|maximum| number > *maximum) {
                return Err(format!("at most {maximum}"));
            }
            Ok(whole.map_or_else(|| RawJson::of(&number), |whole| RawJson::of(&whole)))
        }
        _ => Ok(RawJson::of(text)),
    }
}

/// A string's text, nothing for a null, and else the JSON.
fn as_text(value: &RawJson) -> String {
    match value.as_str() {
        "null" => String::new(),
        json if json.starts_with('"') => value.parse::<LossyText>().unwrap_or_default().0,
        json => json.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn content(properties: &str, answers: Value) -> Result<String, String> {
        let params = format!(r#"{{"mode":"form","requestedSchema":{{"properties":{properties},"required":["a"]}}}}"#);
        let form = Form::parse(&serde_json::from_str(&params).unwrap()).unwrap();
        form.content(&RawJson::of(&answers).parse().unwrap()).map(|content| RawJson::of(&content).into())
    }

    #[test]
    fn answers_get_the_types_of_their_properties() {
        let properties = r#"{"a":{"type":"integer","maximum":9},"b":{"type":"boolean"},"c":{"type":"string"}}"#;
        assert_eq!(content(properties, json!({ "0": " 7", "1": "No", "2": "" })).unwrap(), r#"{"a":7,"b":false}"#);
        for (answer, expected) in [("", "one, as it is required"), ("1.5", "a whole number"), ("10", "at most 9")] {
            let refusal = content(properties, json!({ "0": answer })).unwrap_err();
            assert_eq!(refusal, format!("the answer for \"a\": expected {expected}"));
        }
    }

    #[test]
    fn a_comma_in_a_choice_parts_nothing_and_other_words_go_to_the_custom_property() {
        let properties = r#"{"a":{"type":"array","items":{"anyOf":[{"const":"x","title":"Yes, all"},{"const":"y"}]}},
            "a_custom":{"type":"string"}}"#;
        let content = content(properties, json!({ "0": "Yes, all, y,tea" }));
        assert_eq!(content.unwrap(), r#"{"a":["x","y"],"a_custom":"tea"}"#);
    }
}
