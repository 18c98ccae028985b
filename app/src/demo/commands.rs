//! What the demo agent does with a prompt.

use std::{
    env, fs,
    io::ErrorKind,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    memory::{Mode, Notes},
    peer::Peer,
};

/// Each with what follows it, and what it does.
pub(super) const COMMANDS: [(&str, &str, &str); 5] = [
    ("write", "FILE TEXT", "Write a file, once you have approved the diff"),
    ("read", "FILE", "Show a file"),
    ("ls", "[FOLDER]", "List a folder"),
    ("memory", "", "Show the context files"),
    ("agents", "", "List the subagents"),
];
/// Between two pieces of a reply, so that it can be seen to stream.
const PACE: Duration = Duration::from_millis(8);
const MAX_PIECES: usize = 60;
const MAX_FILE_BYTES: u64 = 256 << 10;

pub(super) struct Turn {
    pub peer: Arc<Peer>,
    pub session: String,
    pub root: PathBuf,
    pub notes: Notes,
}

impl Turn {
    pub(super) async fn run(&self, prompt: &str) {
        let (command, rest) = first_word(prompt);
        let reply = match command.trim_start_matches('/').to_lowercase().as_str() {
            "ls" | "list" => {
                self.tool("search", &format!("List {}", if rest.is_empty() { "." } else { rest }), async |_| {
                    list(&self.root, rest)
                })
                .await
            }
            "read" if !rest.is_empty() => {
                self.tool("read", &format!("Read {rest}"), async |_| {
                    read(&inside(&self.root, rest)?).map(|text| fenced(&text))
                })
                .await
            }
            "write" if !rest.is_empty() => {
                let (name, text) = first_word(rest);
                self.tool("edit", &format!("Write {name}"), async |call| self.write(call, name, text).await).await
            }
            "memory" => memory(&self.root),
            "agents" | "subagents" => subagents(&self.root),
            _ => self.help(),
        };
        let words: Vec<&str> = reply.split_inclusive(' ').collect();
        for piece in words.chunks(words.len().div_ceil(MAX_PIECES).max(1)) {
            self.peer.update(&self.session, json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": piece.concat() } }));
            tokio::time::sleep(PACE).await;
        }
    }

    fn help(&self) -> String {
        let commands: String = COMMANDS
            .iter()
            .map(|(name, hint, about)| format!("- `{}`: {about}\n", format!("/{name} {hint}").trim_end()))
            .collect();
        format!(
            "I am acpd's demo agent. I have **no model**, so I only know these commands:\n\n{commands}\n\
             Try `/write hello.txt Hello, world`. This was prompt {} of this session.\n",
            self.notes.prompts
        )
    }

    /// Reports `work` as a tool call, and gives the reply.
    async fn tool(&self, kind: &str, title: &str, work: impl AsyncFnOnce(Value) -> Result<String, String>) -> String {
        let mut call = json!({ "toolCallId": uuid::Uuid::new_v4().to_string(), "kind": kind, "title": title, "status": "pending" });
        let described = call.clone();
        call["sessionUpdate"] = "tool_call".into();
        self.peer.update(&self.session, call.clone());
        let outcome = work(described).await;
        let status = if outcome.is_ok() { "completed" } else { "failed" };
        self.peer.update(
            &self.session,
            json!({ "sessionUpdate": "tool_call_update", "toolCallId": call["toolCallId"], "status": status }),
        );
        outcome.unwrap_or_else(|cause| format!("I did not do that: {cause}.\n"))
    }

    async fn write(&self, mut call: Value, name: &str, text: &str) -> Result<String, String> {
        if self.notes.mode == Mode::Plan {
            return Err("this session is read-only".to_owned());
        }
        let (path, new) = (inside(&self.root, name)?, format!("{text}\n"));
        let old = path.exists().then(|| read(&path)).transpose()?;
        call["locations"] = json!([{ "path": path }]);
        call["content"] = json!([{ "type": "diff", "path": path, "oldText": old, "newText": new }]);
        let update = json!({ "sessionUpdate": "tool_call_update", "toolCallId": call["toolCallId"], "locations": call["locations"], "content": call["content"] });
        self.peer.update(&self.session, update);
        let options = json!([
            { "optionId": "allow", "name": "Allow", "kind": "allow_once" },
            { "optionId": "reject", "name": "Reject", "kind": "reject_once" },
        ]);
        let answer = self
            .peer
            .request(
                "session/request_permission",
                json!({ "sessionId": self.session, "toolCall": call, "options": options }),
            )
            .await?;
        if answer["outcome"]["optionId"] != "allow" {
            return Err("the write was not approved".to_owned());
        }
        self.peer
            .request("fs/write_text_file", json!({ "sessionId": self.session, "path": path, "content": new }))
            .await?;
        Ok(format!("I wrote `{name}`.\n"))
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(char::is_whitespace).map_or((text.trim(), ""), |(word, rest)| (word, rest.trim_start()))
}

/// The path of `name`, unless it leads out of the workspace.
fn inside(root: &Path, name: &str) -> Result<PathBuf, String> {
    let path = root.join(name);
    let real = path.ancestors().find_map(|existing| existing.canonicalize().ok());
    let stays =
        real.is_some_and(|real| real.starts_with(root)) && path.components().all(|part| part != Component::ParentDir);
    if stays { Ok(path) } else { Err(format!("`{name}` lies outside the workspace")) }
}

fn read(path: &Path) -> Result<String, String> {
    let failed = |error: std::io::Error| {
        if error.kind() == ErrorKind::NotFound { "there is no such file".to_owned() } else { error.to_string() }
    };
    let metadata = fs::metadata(path).map_err(failed)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err("I read only regular files of up to 256 KiB".to_owned());
    }
    fs::read_to_string(path).map_err(failed)
}

fn list(root: &Path, folder: &str) -> Result<String, String> {
    let names = names_in(&inside(root, folder)?).map_err(|error| error.to_string())?;
    Ok(if names.is_empty() { "The folder is empty.\n".to_owned() } else { fenced(&names.join("\n")) })
}

fn names_in(folder: &Path) -> std::io::Result<Vec<String>> {
    let name = |entry: fs::DirEntry| {
        format!("{}{}", entry.file_name().display(), if entry.path().is_dir() { "/" } else { "" })
    };
    let mut names: Vec<String> = fs::read_dir(folder)?.flatten().map(name).collect();
    names.sort();
    Ok(names)
}

fn memory(root: &Path) -> String {
    let names = ["QWEN.md", "AGENTS.md"];
    let files =
        names.iter().filter_map(|name| inside(root, name).ok()).chain(names.map(|name| user_folder().join(name)));
    let found: String =
        files.filter_map(|file| Some(format!("`{}`:\n\n{}\n", file.display(), fenced(&read(&file).ok()?)))).collect();
    if found.is_empty() { "I found no `QWEN.md` or `AGENTS.md`.\n".to_owned() } else { found }
}

fn subagents(root: &Path) -> String {
    let folders =
        [(inside(root, ".qwen/agents").unwrap_or_default(), "project"), (user_folder().join("agents"), "user")];
    let in_folder = |(folder, level): (PathBuf, &'static str)| {
        names_in(&folder)
            .unwrap_or_default()
            .into_iter()
            .filter_map(move |name| Some(format!("- `{}` ({level})\n", name.strip_suffix(".md")?)))
    };
    let found: String = folders.into_iter().flat_map(in_folder).collect();
    if found.is_empty() { "I found no subagent in `.qwen/agents`.\n".to_owned() } else { found }
}

fn user_folder() -> PathBuf {
    env::var_os("QWEN_HOME").map_or_else(|| env::home_dir().unwrap_or_default().join(".qwen"), PathBuf::from)
}

/// The fence is longer than any run of backticks in the text.
fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}\n", text.trim_end())
}
