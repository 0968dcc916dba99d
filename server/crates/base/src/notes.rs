//! The facts that a model chose to keep about a project, in one small text file that the user may edit.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::data_file;
use crate::display::{clip, one_line};
use crate::text::decode;

/// Every request carries the notes, so they must stay small.
const FILE_BYTES: usize = 8_000;
const NOTE_CHARACTERS: usize = 500;

/// A line that starts so is a note, and may make room for newer ones. Any other line is the user's, and stays.
const BULLET: &[u8] = b"- ";

pub struct Notes {
    pub path: PathBuf,
}

impl Notes {
    pub fn of(project_data: &Path) -> Self {
        Self { path: project_data.join("notes.md") }
    }

    /// Empty when there are none.
    pub fn read(&self) -> String {
        let bytes = std::fs::read(&self.path).unwrap_or_default();
        clip(decode(&bytes).trim(), FILE_BYTES).into_owned()
    }

    /// Adds a note as the newest. When the file is full, the oldest notes go.
    pub fn add(&self, note: &str) -> Result<()> {
        let note = one_line(note, usize::MAX);
        ensure!(!note.is_empty(), "the note is empty; state one fact");
        ensure!(
            note.chars().count() <= NOTE_CHARACTERS,
            "a note holds at most {NOTE_CHARACTERS} characters; shorten it"
        );
        self.append(&[BULLET, note.as_bytes()].concat())
            .with_context(|| format!("cannot keep the note in {}", self.path.display()))
    }

    fn append(&self, line: &[u8]) -> Result<()> {
        let _lock = data_file::lock(&self.path)?;
        let held = match std::fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            held => held?,
        };
        let bytes = with_line(&held, line).context("the user's own text fills the file")?;
        Ok(data_file::replace(&self.path, &bytes)?)
    }
}

fn with_line(held: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let mut lines: Vec<&[u8]> =
        held.split_inclusive(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line)).collect();
    lines.retain(|line| line.trim_ascii_end() != new);
    while lines.iter().map(|line| line.len() + 1).sum::<usize>() + new.len() >= FILE_BYTES {
        lines.remove(lines.iter().position(|line| line.starts_with(BULLET))?);
    }
    lines.extend([new, b""]);
    Some(lines.join(&b'\n'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_notes_make_room_and_the_users_own_lines_stay() {
        let folder = tempfile::tempdir().unwrap();
        let notes = Notes::of(folder.path());
        std::fs::write(&notes.path, b"Caf\xe9 rules\r\n- oldest").unwrap();
        for number in (0..30).chain([29]) {
            notes.add(&format!("fact {number} {}", "x".repeat(400))).unwrap();
        }
        let held = std::fs::read(&notes.path).unwrap();
        assert!(held.starts_with(b"Caf\xe9 rules\r\n- fact") && held.len() <= FILE_BYTES);
        assert_eq!(notes.read().matches("fact 29").count(), 1);
    }
}
