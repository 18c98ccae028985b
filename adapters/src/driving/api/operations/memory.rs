//! The context files.

use acpd_core::workspace::{Memory, MemoryFile, MemoryWritten, Scope, WriteMemory};

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = |route, id, action, summary| Operation::new(route, id, action, summary).area(Area::Memory);
    let listing = op("GET /workspace/memory", "listMemory", Read, "The context files that exist");
    catalog.add(listing.rpc("qwen/workspace/memory/list").sdk("_qwen/workspace/memory"), list);
    catalog.add(
        op("GET /workspace/memory/{key}", "readMemory", Read, "Read a context file").rpc("qwen/workspace/memory/read"),
        read,
    );
    let writing = op("POST /workspace/memory", "writeMemory", ChangeWorkspace, "Add to a context file, or replace it");
    catalog.add(writing.rpc("qwen/workspace/memory/write").sdk("_qwen/workspace/memory/write"), write);
    let deleting =
        op("DELETE /workspace/memory/{key}", "deleteMemory", ChangeWorkspace, "Delete a context file").answers(&[204]);
    catalog.add(deleting.rpc("qwen/workspace/memory/delete"), delete);
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MemoryFiles {
    initialized: bool,
    files: Vec<Kinded<MemoryFile>>,
    total_bytes: u64,
    file_count: usize,
    rule_count: usize,
}

async fn list(call: Call, _: Nothing, _: Nothing) -> Reply<Versioned<MemoryFiles>> {
    let files = call.site.workspace.memory.list(call.context()).await?;
    let (total_bytes, file_count) = (files.iter().map(|file| file.bytes).sum(), files.len());
    let files = files.into_iter().map(|value| Kinded { kind: "memory_file", value }).collect();
    versioned(&call, MemoryFiles { initialized: file_count > 0, files, total_bytes, file_count, rule_count: 0 })
}

#[derive(Deserialize, JsonSchema)]
struct Key {
    key: Scope,
}

async fn read(call: Call, Key { key }: Key, _: Nothing) -> Reply<Memory> {
    ok(call.site.workspace.memory.read(call.context(), key).await?)
}

async fn write(call: Call, _: Nothing, request: WriteMemory) -> Reply<Done<MemoryWritten>> {
    ok(Done { ok: true, value: call.site.workspace.memory.write(call.context(), request).await? })
}

async fn delete(call: Call, Key { key }: Key, _: Nothing) -> Reply<Nothing> {
    call.site.workspace.memory.delete(call.context(), key).await?;
    no_content()
}
