//! Storing a client's file in the workspace. It never replaces one.

use acpd_ports::{AuditOperation, FileErrorKind, FileMode, WorkspacePath, WriteOptions};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Ctx, Result, files::FileService, shared::require};
use crate::{
    GateError,
    digest::sha256_label,
    gate::{Root, Target},
    pool::on_pool_if_large,
};

pub const MAX_UPLOAD_BYTES: usize = 50 << 20;
const MAX_NAMESAKES: usize = 10_000;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Uploaded {
    /// With a number added, if the name was taken.
    pub path: WorkspacePath,
    pub size_bytes: usize,
    pub hash: String,
}

impl FileService {
    /// It makes missing folders. If `a.png` exists, the file becomes `a (1).png`.
    pub async fn upload(&self, ctx: &Ctx, path: &str, bytes: Bytes) -> Result<Uploaded> {
        require(!matches!(path.rsplit('/').next(), Some("" | "." | "..")), "path", "the path of a file")?;
        if bytes.len() > MAX_UPLOAD_BYTES {
            return Err(FileErrorKind::TooLarge.because("the file is larger than 50 MiB").into());
        }
        let gate = &self.0.gate;
        // A link that leads out is refused, as for any write.
        drop(gate.admit(ctx, AuditOperation::Write, Target::new(Root::Workspace, path)).await?);
        for number in 0..MAX_NAMESAKES {
            let name = numbered(path, number);
            let permit = gate.admit(ctx, AuditOperation::Write, Target::entry(Root::Workspace, &name)).await?;
            if permit.fs.stat(&permit.path).await.is_ok() {
                continue;
            }
            let (size_bytes, bytes) = (bytes.len(), bytes.clone());
            let (hash, copy) = on_pool_if_large(size_bytes, move || (sha256_label(&bytes), bytes.to_vec())).await;
            let options =
                WriteOptions { overwrite: false, make_folders: true, mode: FileMode::IfNew(gate.new_file_mode) };
            match permit.write(copy, options).await {
                Err(GateError::File(error)) if error.kind == FileErrorKind::AlreadyExists => {}
                written => return Ok(written.map(|()| Uploaded { path: permit.path.clone(), size_bytes, hash })?),
            }
        }
        Err(FileErrorKind::AlreadyExists.because(format!("{path} exists, and so do too many of its name")).into())
    }
}

fn numbered(path: &str, number: usize) -> String {
    if number == 0 {
        return path.to_owned();
    }
    let name_start = path.rfind('/').map_or(0, |at| at + 1);
    let (stem, extension) = path.split_at(path.rfind('.').filter(|at| *at > name_start).unwrap_or(path.len()));
    format!("{stem} ({number}){extension}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_goes_before_the_extension() {
        assert_eq!(
            ["a.png", "v1.0/notes", ".env"].map(|path| numbered(path, 2)),
            ["a (2).png", "v1.0/notes (2)", ".env (2)"]
        );
    }
}
