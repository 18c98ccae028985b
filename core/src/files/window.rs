//! Reading a window of lines from a text file of any size.

use acpd_ports::{FileError, FileErrorKind, FileSlice, WorkspaceFileSystem, WorkspacePath};
use schemars::JsonSchema;
use serde::Serialize;

use super::text::{TextFile, TextFormat, too_large};
use crate::digest::sha256_label;

/// The most that one read returns, and the largest file that is read, hashed and edited as a whole.
pub(crate) const MAX_READ_BYTES: usize = 256 << 10;
const MAX_LINES: usize = 2000;
/// How far into a file a `line` is looked for. A cursor reaches any depth.
const MAX_SCAN_BYTES: u64 = 8 << 20;
const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WindowRequest {
    pub line: Option<usize>,
    pub limit: Option<usize>,
    pub max_bytes: Option<usize>,
    pub cursor: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TextWindow {
    pub content: String,
    #[serde(flatten)]
    pub format: TextFormat,
    pub size_bytes: u64,
    pub returned_bytes: usize,
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
    pub original_line_count: Option<usize>,
    pub next_cursor: Option<String>,
    pub has_more: bool,
}

pub(crate) struct Window {
    pub text: TextWindow,
    /// For the very next character, if the window ends inside a line.
    pub mid_line_cursor: Option<String>,
}

/// A place in one particular file.
#[derive(Clone, Copy)]
struct ReadPosition {
    inode: u64,
    size: u64,
    offset: u64,
    line: usize,
}

/// What a window takes from the text that starts with its first line.
struct Cut<'a> {
    content: &'a str,
    /// Where the next line starts, unless the window ends inside one or at the end of the text.
    next_line: Option<usize>,
}

pub(crate) async fn read_window(
    fs: &dyn WorkspaceFileSystem,
    path: &WorkspacePath,
    request: &WindowRequest,
) -> Result<Window, FileError> {
    let cursor = request.validate()?;
    let head = fs.read(path, 0, MAX_READ_BYTES + 1).await?;
    if cursor.is_none() && head.bytes.len() <= MAX_READ_BYTES {
        return whole_file_window(path, head, request);
    }
    if *request == WindowRequest::default() {
        let FileError { kind, message } = too_large(path, head.size, MAX_READ_BYTES);
        return Err(kind.because(format!("{message}; ask for a window with line, limit or maxBytes")));
    }
    if content_inspector::inspect(&head.bytes).is_binary() {
        return Err(FileErrorKind::Binary.because(format!("{path} is not text")));
    }
    if encoding_rs::Encoding::for_bom(&head.bytes).is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8) {
        return Err(FileErrorKind::Binary.because(format!("{path} is UTF-16, and only UTF-8 can be read in windows")));
    }
    let bom = head.bytes.starts_with(UTF8_MARK);
    let start = match cursor {
        Some(cursor) if cursor.inode == head.inode && cursor.size <= head.size => cursor,
        Some(_) => {
            return Err(FileErrorKind::HashMismatch.because(format!("{path} was replaced or cut since this cursor")));
        }
        None => find_line(fs, path, head, request.line.unwrap_or(1)).await?,
    };
    partial_window(fs, path, start, bom, request).await
}

fn whole_file_window(path: &WorkspacePath, slice: FileSlice, request: &WindowRequest) -> Result<Window, FileError> {
    let size = slice.bytes.len() as u64;
    let TextFile { bytes, text, format } = TextFile::decode(path, slice.bytes)?;
    let line = request.line.unwrap_or(1);
    let start = if line == 1 { 0 } else { newlines(&text).nth(line - 2).map_or(text.len(), |at| at + 1) };
    let cut = request.cut(&text[start..]);
    let end = start + cut.next_line.unwrap_or(cut.content.len());
    let has_more = end < text.len();
    let pieces = newlines(&text).count() + 1;
    // Only in valid UTF-8 is a place in the text one in the file.
    let is_addressable = format.is_utf8() && bytes.ends_with(text.as_bytes());
    let next = || ReadPosition {
        inode: slice.inode,
        size,
        offset: size - (text.len() - end) as u64,
        line: line + cut.lines_passed(),
    };
    let (next_cursor, mid_line_cursor) = cut.cursors((has_more && is_addressable).then(next));
    let text = TextWindow {
        content: cut.content.to_owned(),
        format,
        size_bytes: size,
        returned_bytes: cut.content.len(),
        truncated: start + cut.content.len() < text.len() || size > request.byte_limit() as u64,
        hash: Some(sha256_label(&bytes)),
        original_line_count: Some(pieces),
        next_cursor,
        has_more,
    };
    Ok(Window { text, mid_line_cursor })
}

async fn partial_window(
    fs: &dyn WorkspaceFileSystem,
    path: &WorkspacePath,
    start: ReadPosition,
    bom: bool,
    request: &WindowRequest,
) -> Result<Window, FileError> {
    // Enough beyond the limit to finish a character and to see a newline that follows the window.
    const LOOKAHEAD: usize = 5;
    let slice = fs.read(path, start.offset, request.byte_limit() + LOOKAHEAD).await?;
    let text = String::from_utf8_lossy(&slice.bytes);
    let cut = request.cut(&text);
    let offset = start.offset + bytes_behind(&slice.bytes, cut.next_line.unwrap_or(cut.content.len())) as u64;
    let next = ReadPosition { offset, line: start.line + cut.lines_passed(), size: slice.size, ..start };
    let has_more = next.offset < slice.size;
    let (next_cursor, mid_line_cursor) = cut.cursors(has_more.then_some(next));
    let text = TextWindow {
        content: cut.content.to_owned(),
        format: TextFormat::utf8(bom, &text),
        size_bytes: slice.size,
        returned_bytes: cut.content.len(),
        truncated: true,
        hash: None,
        original_line_count: (!has_more).then_some(next.line),
        next_cursor,
        has_more,
    };
    Ok(Window { text, mid_line_cursor })
}

/// The start of `line`, or the end of the file if it has fewer lines.
async fn find_line(
    fs: &dyn WorkspaceFileSystem,
    path: &WorkspacePath,
    head: FileSlice,
    line: usize,
) -> Result<ReadPosition, FileError> {
    let first = if head.bytes.starts_with(UTF8_MARK) { UTF8_MARK.len() as u64 } else { 0 };
    let mut cursor = ReadPosition { inode: head.inode, size: head.size, offset: first, line: 1 };
    let (mut chunk, mut chunk_start) = (head.bytes, 0);
    while cursor.line < line && cursor.offset <= MAX_SCAN_BYTES && !chunk.is_empty() {
        for at in memchr::memchr_iter(b'\n', &chunk).take(line - cursor.line) {
            cursor = ReadPosition { offset: chunk_start + at as u64 + 1, line: cursor.line + 1, ..cursor };
        }
        chunk_start += chunk.len() as u64;
        if cursor.line < line {
            cursor.offset = chunk_start;
            chunk = fs.read(path, chunk_start, MAX_READ_BYTES).await?.bytes;
        }
    }
    if cursor.offset > MAX_SCAN_BYTES {
        return Err(
            FileErrorKind::TooLarge.because(format!("line {line} lies more than 8 MiB into {path}; use a cursor"))
        );
    }
    Ok(cursor)
}

impl WindowRequest {
    fn validate(&self) -> Result<Option<ReadPosition>, FileError> {
        let invalid = |message: &str| Err(FileErrorKind::Invalid.because(message));
        if self.line == Some(0) {
            return invalid("line: expected 1 or more");
        }
        if self.limit.is_some_and(|limit| !(1..=MAX_LINES).contains(&limit)) {
            return invalid(&format!("limit: expected 1 to {MAX_LINES}"));
        }
        if !(1..=MAX_READ_BYTES).contains(&self.byte_limit()) {
            return invalid(&format!("maxBytes: expected 1 to {MAX_READ_BYTES}"));
        }
        match (self.cursor.as_deref().map(ReadPosition::decode), self.line) {
            (Some(_), Some(_)) => invalid("cursor: cannot be combined with line"),
            (Some(None), _) => invalid("cursor: expected the nextCursor of an earlier read"),
            (cursor, _) => Ok(cursor.flatten()),
        }
    }

    fn byte_limit(&self) -> usize {
        self.max_bytes.unwrap_or(MAX_READ_BYTES)
    }

    fn cut<'a>(&self, text: &'a str) -> Cut<'a> {
        let lines_end = self.limit.and_then(|limit| newlines(text).nth(limit - 1)).unwrap_or(text.len());
        let end = text.floor_char_boundary(lines_end.min(self.byte_limit()));
        Cut { content: &text[..end], next_line: text[end..].starts_with('\n').then_some(end + 1) }
    }
}

impl Cut<'_> {
    fn lines_passed(&self) -> usize {
        newlines(self.content).count() + usize::from(self.next_line.is_some())
    }

    /// `next` as the cursor of the next line, or else as that of the next character.
    fn cursors(&self, next: Option<ReadPosition>) -> (Option<String>, Option<String>) {
        let next = next.map(|next| next.encode());
        if self.next_line.is_some() { (next, None) } else { (None, next) }
    }
}

impl ReadPosition {
    fn encode(&self) -> String {
        format!("{:x}-{:x}-{:x}-{:x}", self.inode, self.size, self.offset, self.line)
    }

    fn decode(text: &str) -> Option<Self> {
        let parts: Vec<u64> =
            text.splitn(4, '-').map(|part| u64::from_str_radix(part, 16).ok()).collect::<Option<_>>()?;
        let [inode, size, offset, line] = parts[..] else { return None };
        (offset <= size && line <= size).then_some(Self { inode, size, offset, line: line as usize })
    }
}

/// How many of `bytes` make up the first `length` bytes of their text, in which each bad sequence is one U+FFFD.
fn bytes_behind(bytes: &[u8], length: usize) -> usize {
    let (mut left, mut taken) = (length, 0);
    for chunk in bytes.utf8_chunks() {
        if left <= chunk.valid().len() {
            break;
        }
        left = left.saturating_sub(chunk.valid().len() + char::REPLACEMENT_CHARACTER.len_utf8());
        taken += chunk.valid().len() + chunk.invalid().len();
    }
    taken + left
}

fn newlines(text: &str) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'\n', text.as_bytes())
}
