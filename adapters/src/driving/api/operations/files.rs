//! The workspace's files.

use std::time::Instant;

use acpd_core::workspace::{
    EditFile, EditRule, FileWindow, Glob, Listing, Matches, ReadBytes, ReadFile, Uploaded, WriteFile, WriteMode,
    Written,
};
use acpd_ports::{EntryKind, IgnoreMatch, Ignored, WorkspacePath};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::driving::api::input::Upload;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = |route, id, action, summary| Operation::new(route, id, action, summary).area(Area::Files);
    catalog
        .add(op("GET /file", "readFile", Read, "Read text").rpc("qwen/workspace/fs/read").sdk("_qwen/file/read"), read);
    catalog.add(
        op("GET /file/bytes", "readBytes", Read, "Read bytes")
            .rpc("qwen/workspace/fs/readBytes")
            .sdk("_qwen/file/read_bytes"),
        read_bytes,
    );
    catalog.add(
        op("GET /stat", "stat", Read, "Describe a file or folder").rpc("qwen/workspace/fs/stat").sdk("_qwen/file/stat"),
        stat,
    );
    catalog
        .add(op("GET /list", "list", Read, "List a folder").rpc("qwen/workspace/fs/list").sdk("_qwen/file/list"), list);
    catalog.add(
        op("GET /glob", "glob", Read, "Find files by a pattern").rpc("qwen/workspace/fs/glob").sdk("_qwen/file/glob"),
        glob,
    );
    let writing = op("POST /file/write", "writeFile", ChangeWorkspace, "Create or replace a file").answers(&[200, 201]);
    catalog.add(writing.rpc("qwen/workspace/fs/write").sdk("_qwen/file/write"), write);
    let editing = op("POST /file/edit", "editFile", ChangeWorkspace, "Replace one piece of a file");
    catalog.add(editing.rpc("qwen/workspace/fs/edit").sdk("_qwen/file/edit"), edit);
    let uploading = op("POST /file/upload", "uploadFile", ChangeWorkspace, "Store a file, under a name that is free");
    catalog.add(uploading.answers(&[201]).takes_upload(), upload);
}

async fn read(call: Call, request: ReadFile, _: Nothing) -> Reply<Kinded<FileWindow>> {
    ok(Kinded { kind: "file", value: call.site.workspace.files.read_on(call.context(), request).await? })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FileBytes {
    path: WorkspacePath,
    offset: u64,
    size_bytes: u64,
    returned_bytes: usize,
    truncated: bool,
    content_base64: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<String>,
}

async fn read_bytes(call: Call, request: ReadBytes, _: Nothing) -> Reply<Kinded<FileBytes>> {
    let file = call.site.workspace.files.read_bytes(call.context(), request).await?;
    let value = FileBytes {
        path: file.path,
        offset: file.offset,
        size_bytes: file.size,
        returned_bytes: file.bytes.len(),
        truncated: file.hash.is_none(),
        content_base64: BASE64_STANDARD.encode(file.bytes),
        hash: file.hash,
    };
    ok(Kinded { kind: "file_bytes", value })
}

#[derive(Deserialize, JsonSchema)]
struct OnePath {
    path: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Stat {
    path: WorkspacePath,
    r#type: EntryKind,
    size_bytes: u64,
    modified_ms: f64,
}

async fn stat(call: Call, OnePath { path }: OnePath, _: Nothing) -> Reply<Kinded<Stat>> {
    let (path, stat) = call.site.workspace.files.stat(call.context(), &path).await?;
    ok(Kinded {
        kind: "stat",
        value: Stat { path, r#type: stat.kind, size_bytes: stat.size, modified_ms: stat.modified_ms },
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Folder {
    path: String,
    include_ignored: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct List {
    #[serde(flatten)]
    listing: Listing,
    /// Always null.
    matched_ignore: Option<IgnoreMatch>,
}

async fn list(call: Call, Folder { path, include_ignored }: Folder, _: Nothing) -> Reply<Kinded<List>> {
    let ignored = if include_ignored == Some(true) { Ignored::Include } else { Ignored::Hide };
    let listing = call.site.workspace.files.list(call.context(), &path, ignored).await?;
    ok(Kinded { kind: "list", value: List { listing, matched_ignore: None } })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Found {
    pattern: String,
    cwd: String,
    #[serde(flatten)]
    found: Matches,
    count: usize,
    duration_ms: u64,
}

async fn glob(call: Call, request: Glob, _: Nothing) -> Reply<Kinded<Found>> {
    let start = Instant::now();
    let found = call.site.workspace.files.glob(call.context(), &request).await?;
    let (count, duration_ms) = (found.matches.len(), start.elapsed().as_millis() as u64);
    ok(Kinded {
        kind: "glob",
        value: Found { pattern: request.pattern, cwd: request.cwd.unwrap_or_default(), found, count, duration_ms },
    })
}

#[derive(Serialize, JsonSchema)]
struct Write {
    mode: WriteMode,
    #[serde(flatten)]
    written: Written,
}

async fn write(call: Call, _: Nothing, request: WriteFile) -> Reply<Kinded<Write>> {
    let value = Write { mode: request.mode, written: call.site.workspace.files.write(call.context(), request).await? };
    created_or_ok(value.written.created, Kinded { kind: "file_write", value })
}

#[derive(Serialize, JsonSchema)]
struct Edit {
    replacements: u8,
    #[serde(flatten)]
    written: Written,
}

async fn edit(call: Call, _: Nothing, request: EditFile) -> Reply<Kinded<Edit>> {
    let written = call.site.workspace.files.edit(call.context(), request, EditRule::Exact).await?;
    ok(Kinded { kind: "file_edit", value: Edit { replacements: 1, written } })
}

async fn upload(call: Call, OnePath { path }: OnePath, Upload(bytes): Upload) -> Reply<Kinded<Uploaded>> {
    let value = call.site.workspace.files.upload(call.context(), &path, bytes).await?;
    created_or_ok(true, Kinded { kind: "file_upload", value })
}
