//! The agent's output on disk: files of a few megabytes, each named for the position at which it starts.

use std::{
    collections::VecDeque,
    fs::{self, File, OpenOptions},
    io::{self, Seek, SeekFrom, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use rustix::buffer::spare_capacity;

use crate::driven::child::lines::MAX_LINE_BYTES;

const PREFIX: &str = "spool.";
const SEGMENT_BYTES: u64 = 4 << 20;
/// A little more than the longest line, so that a daemon gets to see one that is too long.
const MAX_BYTES: u64 = MAX_LINE_BYTES as u64 + (1 << 20);

pub(super) struct SpoolWriter {
    folder: PathBuf,
    /// Where each segment starts. The last is `file`.
    starts: VecDeque<u64>,
    file: File,
    end: u64,
    pub forgotten_through: u64,
}

pub(super) struct SpoolReader {
    folder: PathBuf,
    file: File,
    /// Of `file`.
    start: u64,
    pub position: u64,
}

impl SpoolWriter {
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        let file = create_segment(folder, 0)?;
        Ok(Self { folder: folder.to_owned(), starts: [0].into(), file, end: 0, forgotten_through: 0 })
    }

    pub(super) fn has_room(&self) -> bool {
        self.end - self.forgotten_through < MAX_BYTES
    }

    /// Leaves in `bytes` what the disk does not take.
    pub(super) fn append(&mut self, bytes: &mut Vec<u8>) {
        if self.last_segment_bytes() >= SEGMENT_BYTES {
            self.begin_segment();
        }
        while !bytes.is_empty()
            && let Ok(written @ 1..) = self.file.write(bytes)
        {
            bytes.drain(..written);
            self.end += written as u64;
        }
    }

    pub(super) fn forget_through(&mut self, position: u64) {
        self.forgotten_through = position.clamp(self.forgotten_through, self.end);
        // So that no word of a session that is deleted later stays here.
        if self.forgotten_through == self.end && self.last_segment_bytes() > 0 {
            self.begin_segment();
        }
        while self.starts.get(1).is_some_and(|next| *next <= self.forgotten_through) {
            // One that stays goes with the folder.
            drop(self.starts.pop_front().map(|start| fs::remove_file(segment(&self.folder, start))));
        }
    }

    fn last_segment_bytes(&self) -> u64 {
        self.end - self.starts.back().copied().unwrap_or_default()
    }

    /// On a full disk the last one goes on.
    fn begin_segment(&mut self) {
        if let Ok(file) = create_segment(&self.folder, self.end) {
            self.file = file;
            self.starts.push_back(self.end);
        }
    }
}

impl SpoolReader {
    /// At `position`, or at the oldest output that is left if that is later.
    pub(super) fn open(folder: &Path, position: u64) -> io::Result<Self> {
        let start_of = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse::<u64>().ok();
        let starts = Vec::from_iter(fs::read_dir(folder)?.flatten().filter_map(start_of));
        let holding = starts.iter().filter(|start| **start <= position).max();
        let start = *holding.or(starts.iter().min()).ok_or(io::ErrorKind::NotFound)?;
        let (mut file, position) = (File::open(segment(folder, start))?, position.max(start));
        file.seek(SeekFrom::Start(position - start))?;
        Ok(Self { folder: folder.to_owned(), file, start, position })
    }

    /// Fills the spare capacity of `buffer`. False if there is nothing new.
    pub(super) fn read(&mut self, buffer: &mut Vec<u8>) -> io::Result<bool> {
        loop {
            let read = rustix::io::read(&self.file, spare_capacity(buffer))?;
            self.position += read as u64;
            if read > 0 || self.position == self.start {
                return Ok(read > 0);
            }
            match File::open(segment(&self.folder, self.position)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
                next => (self.file, self.start) = (next?, self.position),
            }
        }
    }
}

fn segment(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{PREFIX}{start}"))
}

fn create_segment(folder: &Path, start: u64) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(segment(folder, start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rest_of(reader: &mut SpoolReader) -> Vec<u8> {
        let mut read = Vec::with_capacity(2 * SEGMENT_BYTES as usize);
        while reader.read(&mut read).unwrap() {}
        read
    }

    #[test]
    fn output_is_read_across_segments_and_forgotten_by_whole_ones() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = SpoolWriter::create(folder.path()).unwrap();
        let mut early = SpoolReader::open(folder.path(), 0).unwrap();
        writer.append(&mut vec![b'a'; SEGMENT_BYTES as usize]);
        writer.append(&mut b"bcd".to_vec());
        assert!(rest_of(&mut early).ends_with(b"aabcd"));

        writer.forget_through(SEGMENT_BYTES + 1);
        assert_eq!(rest_of(&mut SpoolReader::open(folder.path(), 0).unwrap()), b"bcd");
        assert_eq!(rest_of(&mut SpoolReader::open(folder.path(), SEGMENT_BYTES + 1).unwrap()), b"cd");

        writer.forget_through(SEGMENT_BYTES + 3);
        writer.append(&mut b"e".to_vec());
        assert_eq!(rest_of(&mut SpoolReader::open(folder.path(), 0).unwrap()), b"e");
        assert_eq!(rest_of(&mut early), b"e");
    }
}
