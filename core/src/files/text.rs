//! Between a file's bytes and its text.

use std::{borrow::Cow, ops::Range};

use acpd_ports::{FileError, FileErrorKind, WorkspaceFileSystem, WorkspacePath};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::pool::on_pool_if_large;

/// Half the limit of a request body, which leaves room for JSON's escapes.
pub(crate) const MAX_WRITE_BYTES: usize = 5 << 20;

pub(crate) struct TextFile {
    pub bytes: Vec<u8>,
    /// Without the byte order mark.
    pub text: String,
    pub format: TextFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TextFormat {
    #[serde(serialize_with = "lowercase_name")]
    #[schemars(with = "String")]
    encoding: &'static Encoding,
    pub bom: bool,
    pub line_ending: LineEnding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LineEnding {
    Lf,
    Crlf,
}

/// The parts of a format that a writer chooses. The others stay as they are.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FormatChoice {
    pub encoding: Option<String>,
    pub bom: Option<bool>,
    pub line_ending: Option<LineEnding>,
}

/// A whole text file of at most `limit` bytes; `None` if it does not exist.
pub(crate) async fn read_text(
    fs: &dyn WorkspaceFileSystem,
    path: &WorkspacePath,
    limit: usize,
) -> Result<Option<TextFile>, FileError> {
    match fs.read(path, 0, limit + 1).await {
        Ok(slice) if slice.bytes.len() > limit => Err(too_large(path, slice.size, limit)),
        Ok(slice) => {
            let path = path.clone();
            on_pool_if_large(slice.bytes.len(), move || TextFile::decode(&path, slice.bytes)).await.map(Some)
        }
        Err(error) if error.kind == FileErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn too_large(what: impl std::fmt::Display, size: u64, limit: usize) -> FileError {
    FileErrorKind::TooLarge.because(format!("{what} has {size} bytes, and the limit is {limit}"))
}

impl TextFile {
    pub(crate) fn empty() -> Self {
        Self { bytes: Vec::new(), text: String::new(), format: TextFormat::utf8(false, "") }
    }

    pub(super) fn decode(path: &WorkspacePath, bytes: Vec<u8>) -> Result<Self, FileError> {
        if content_inspector::inspect(&bytes).is_binary() {
            return Err(FileErrorKind::Binary.because(format!("{path} is not text")));
        }
        let marked = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
        let encoding = marked.unwrap_or_else(|| unmarked_encoding(&bytes));
        let text = encoding.decode_with_bom_removal(&bytes).0.into_owned();
        let format = TextFormat { encoding, bom: marked.is_some(), line_ending: LineEnding::of(&text) };
        Ok(Self { bytes, text, format })
    }

    /// The file with `range` of its text replaced. Only the new text gets the file's line ending.
    pub(crate) fn spliced(&self, range: Range<usize>, new: &str) -> Result<Vec<u8>, FileError> {
        let (before, after) = (&self.text[..range.start], &self.text[range.end..]);
        // A CR just before the replaced text already belongs to the newline that starts the new one.
        let (lead, rest) = new.split_at(usize::from(before.ends_with('\r') && new.starts_with('\n')));
        self.with_text(&[before, lead, &self.format.line_ending.apply(rest), after].concat())
    }

    /// The bytes of an edited `text`. Refused if saving would also change bytes that the edit did not touch.
    pub(crate) fn with_text(&self, text: &str) -> Result<Vec<u8>, FileError> {
        if self.format.encode_verbatim(&self.text).ok().as_ref() != Some(&self.bytes) {
            let encoding = self.format.encoding.name();
            return Err(
                FileErrorKind::Binary.because(format!("the file has bytes that an edit as {encoding} would not keep"))
            );
        }
        self.format.encode_verbatim(text)
    }
}

/// The detector calls valid UTF-8 by that name too, but takes a hundred times longer to say so.
pub(crate) fn unmarked_encoding(bytes: &[u8]) -> &'static Encoding {
    if Encoding::utf8_valid_up_to(bytes) == bytes.len() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Allow)
}

impl TextFormat {
    pub(crate) fn utf8(bom: bool, text: &str) -> Self {
        Self { encoding: UTF_8, bom, line_ending: LineEnding::of(text) }
    }

    pub(super) fn is_utf8(&self) -> bool {
        self.encoding == UTF_8
    }

    pub(crate) fn with(self, choice: &FormatChoice) -> Result<Self, FileError> {
        let encoding = match &choice.encoding {
            None => self.encoding,
            Some(label) => Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                FileErrorKind::Invalid.because("encoding: expected a known name, such as utf-8 or windows-1252")
            })?,
        };
        let has_mark = [UTF_8, UTF_16LE, UTF_16BE].contains(&encoding);
        let bom = choice.bom.unwrap_or(self.bom) && has_mark;
        Ok(Self { encoding, bom, line_ending: choice.line_ending.unwrap_or(self.line_ending) })
    }

    /// The bytes of a whole new `text`.
    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u8>, FileError> {
        let text = if self.bom { text.strip_prefix('\u{feff}').unwrap_or(text) } else { text };
        let bytes = self.encode_verbatim(&self.line_ending.apply(text))?;
        match text.len().max(bytes.len()) {
            size if size > MAX_WRITE_BYTES => Err(too_large("the content", size as u64, MAX_WRITE_BYTES)),
            _ => Ok(bytes),
        }
    }

    fn encode_verbatim(&self, text: &str) -> Result<Vec<u8>, FileError> {
        let text = if self.bom { Cow::Owned(format!("\u{feff}{text}")) } else { Cow::Borrowed(text) };
        // encoding_rs decodes UTF-16 but does not encode it.
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE {
            let unit = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(unit).collect());
        }
        match self.encoding.encode(&text) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => Err(FileErrorKind::Invalid.because(format!("{} cannot hold this text", self.encoding.name()))),
        }
    }
}

impl LineEnding {
    pub(crate) fn of(text: &str) -> Self {
        let crlf = memchr::memchr_iter(b'\r', text.as_bytes()).any(|at| text.as_bytes().get(at + 1) == Some(&b'\n'));
        if crlf { Self::Crlf } else { Self::Lf }
    }

    pub(crate) fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::Lf => text.into(),
            Self::Crlf => text.replace("\r\n", "\n").replace('\n', "\r\n").into(),
        }
    }
}

fn lowercase_name<S: Serializer>(encoding: &&'static Encoding, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&encoding.name().to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(bytes: &[u8]) -> TextFile {
        TextFile::decode(&WorkspacePath::new("a.txt"), bytes.to_vec()).unwrap()
    }

    #[test]
    fn an_edit_leaves_mixed_line_ends_alone() {
        assert_eq!(file(b"a\nb\r\nc\n").spliced(2..3, "x\ny").unwrap(), b"a\nx\r\ny\r\nc\n");
        assert_eq!(file(b"a\r\nb").spliced(2..4, "\nc").unwrap(), b"a\r\nc");
    }

    #[test]
    fn an_edit_that_would_change_other_bytes_is_refused() {
        assert_eq!(file(b"\xef\xbb\xbfa \xff").spliced(0..1, "b").unwrap_err().kind, FileErrorKind::Binary);
    }
}
