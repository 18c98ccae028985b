//! The config file. No message quotes it, since any value may be a secret.

use std::{
    env, fs, io,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use toml::{
    Spanned,
    de::{DeString, DeTable, DeValue},
};

const MAX_NAME_BYTES: usize = 32;

/// One `[agent.NAME]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct AgentTable {
    pub name: String,
    /// A known agent may leave it out.
    pub program: Option<PathBuf>,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub context_file: Option<String>,
    pub mode: Option<String>,
}

/// What is wrong, and at which bytes.
struct Flaw(Range<usize>, String);

type Member<'a> = (&'a Spanned<DeString<'a>>, &'a Spanned<DeValue<'a>>);

/// The agents in the order of the file. Only the default file may be absent.
pub(super) fn read(flag: Option<&Path>, home: &Path, is_known: fn(&str) -> bool) -> anyhow::Result<Vec<AgentTable>> {
    let config_home = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let by_default = config_home.unwrap_or_else(|| home.join(".config")).join("acpd/config.toml");
    let file = std::path::absolute(flag.unwrap_or(&by_default))?;
    let unusable = || format!("cannot use the config file {}", file.display());
    let bytes = match fs::read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && flag.is_none() => return Ok(Vec::new()),
        bytes => bytes.with_context(unusable)?,
    };
    let mut tables = parse(&encoding_rs::UTF_8.decode(&bytes).0, is_known).with_context(unusable)?;
    for program in tables.iter_mut().filter_map(|table| table.program.as_mut()) {
        if program.as_os_str().as_encoded_bytes().contains(&b'/') {
            let beside_file = || file.with_file_name("").join(&*program);
            *program = program.strip_prefix("~").map_or_else(|_| beside_file(), |in_home| home.join(in_home));
        }
    }
    Ok(tables)
}

fn parse(text: &str, is_known: fn(&str) -> bool) -> anyhow::Result<Vec<AgentTable>> {
    let agents = || {
        let document =
            DeTable::parse(text).map_err(|error| Flaw(error.span().unwrap_or_default(), error.message().to_owned()))?;
        let mut agents = Vec::new();
        for (key, value) in in_order(document.get_ref()) {
            if key.get_ref() != "agent" {
                return Err(unknown(key, "[agent.NAME]"));
            }
            for agent in table_of(value, "agent")? {
                agents.push(agent_of(agent, is_known)?);
            }
        }
        Ok(agents)
    };
    agents().map_err(|Flaw(span, cause)| {
        let line = text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        anyhow!("line {line}: {cause}")
    })
}

fn agent_of((name, table): Member<'_>, is_known: fn(&str) -> bool) -> Result<AgentTable, Flaw> {
    let mut agent = AgentTable { name: name.get_ref().to_string(), ..AgentTable::default() };
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
    if !(1..=MAX_NAME_BYTES).contains(&agent.name.len()) || !agent.name.bytes().all(is_allowed) {
        return Err(Flaw(name.span(), "an agent's name has 1 to 32 lowercase letters, digits, _ or -".to_owned()));
    }
    for (key, value) in table_of(table, "an agent, as in [agent.NAME],")? {
        match &**key.get_ref() {
            "command" => (agent.program, agent.args) = command_of(value)?,
            "env" => agent.env = table_of(value, "env")?.into_iter().map(variable_of).collect::<Result<_, _>>()?,
            "context_file" => agent.context_file = Some(name_of(value, "context_file")?),
            "mode" => agent.mode = Some(name_of(value, "mode")?),
            _ => return Err(unknown(key, "command, env, context_file or mode")),
        }
    }
    if agent.program.is_none() && !is_known(&agent.name) {
        return Err(Flaw(name.span(), format!("the agent {} needs a command = [\"PROGRAM\", …]", agent.name)));
    }
    Ok(agent)
}

fn command_of(value: &Spanned<DeValue<'_>>) -> Result<(Option<PathBuf>, Vec<String>), Flaw> {
    let malformed = || expected(value, "command", "a list of strings that starts with the program");
    let words =
        value.get_ref().as_array().ok_or_else(malformed)?.iter().map(|word| text_of(word, "each part of command"));
    let mut words = words.collect::<Result<Vec<_>, _>>()?.into_iter();
    let program = words.next().filter(|program| !program.is_empty()).ok_or_else(malformed)?;
    Ok((Some(program.into()), words.collect()))
}

fn variable_of((name, value): Member<'_>) -> Result<(String, String), Flaw> {
    if name.get_ref().is_empty() || name.get_ref().contains(['=', '\0']) {
        return Err(Flaw(name.span(), "a variable's name cannot be empty, or hold =".to_owned()));
    }
    Ok((name.get_ref().to_string(), text_of(value, "each value of env")?))
}

fn table_of<'a>(value: &'a Spanned<DeValue<'a>>, what: &str) -> Result<Vec<Member<'a>>, Flaw> {
    value.get_ref().as_table().map(in_order).ok_or_else(|| expected(value, what, "a table"))
}

fn text_of(value: &Spanned<DeValue<'_>>, what: &str) -> Result<String, Flaw> {
    let text = value.get_ref().as_str().filter(|text| !text.contains('\0'));
    text.map(str::to_owned).ok_or_else(|| expected(value, what, "a string in quotes"))
}

fn name_of(value: &Spanned<DeValue<'_>>, what: &str) -> Result<String, Flaw> {
    Some(text_of(value, what)?).filter(|name| !name.is_empty()).ok_or_else(|| expected(value, what, "a name"))
}

fn in_order<'a>(table: &'a DeTable<'a>) -> Vec<Member<'a>> {
    let mut members = Vec::from_iter(table.iter());
    members.sort_by_key(|(key, _)| key.span().start);
    members
}

fn expected(value: &Spanned<DeValue<'_>>, what: &str, form: &str) -> Flaw {
    Flaw(value.span(), format!("{what} must be {form}"))
}

fn unknown(key: &Spanned<DeString<'_>>, known: &str) -> Flaw {
    Flaw(key.span(), format!("the key {:?} is unknown; expected {known}", key.get_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_keep_the_order_of_the_file() {
        let text = "# Mine\r\n[agent.z]\r\ncommand = ['z', '-a'] # last\r\n\r\n[agent.known.env]\r\nKEY = 'v'\r\n";
        let z =
            AgentTable { name: "z".into(), program: Some("z".into()), args: vec!["-a".into()], ..Default::default() };
        let known = AgentTable { name: "known".into(), env: vec![("KEY".into(), "v".into())], ..Default::default() };
        assert_eq!(parse(text, |name| name == "known").unwrap(), [z, known]);
    }

    #[test]
    fn a_flaw_is_named_with_its_line_and_without_any_value() {
        for (text, message) in [
            ("[agents.a]", "line 1: the key \"agents\" is unknown"),
            ("[[agent]]\nname = 'secret'", "line 1: agent must be a table"),
            ("[agent.a]\ncommand = 'a secret'", "line 2: command must be a list"),
            ("[agent.a]\ncommand = []", "line 2: command must be a list"),
            ("[agent.a]\ncommand = ['a']\nenv.PORT = 80", "line 3: each value of env must be a string"),
            ("[agent.a]\ncommand = ['a']\nenv.KEY = secret", "line 3: "),
            ("\n[agent.a]\nenv.KEY = 'secret'", "line 2: the agent a needs a command"),
            ("[agent.A]\ncommand = ['a']", "line 1: an agent's name"),
        ] {
            let error = parse(text, |_| false).unwrap_err().to_string();
            assert!(error.starts_with(message) && !error.contains("secret"), "{text}: {error}");
        }
    }
}
