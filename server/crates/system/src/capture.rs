//! Output of any size, kept in bounded memory.

use std::collections::VecDeque;

/// Keeps the start and the end of a stream. The end gets the larger share, since runners report failures last.
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
    limit: usize,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), left_out: 0, limit }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let head_limit = self.limit / 4;
        let (head, tail) = bytes.split_at(bytes.len().min(head_limit - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.limit - head_limit);
        self.tail.drain(..excess);
        self.left_out += excess;
    }

    pub fn is_empty(&self) -> bool {
        self.head.is_empty() && self.tail.is_empty()
    }

    /// The text so far, leaving the capture empty.
    pub fn take(&mut self) -> String {
        let Self { mut head, tail, left_out, .. } = std::mem::replace(self, Self::new(self.limit));
        if left_out > 0 {
            head.extend(format!("\n[… {left_out} bytes left out …]\n").bytes());
        }
        head.extend(tail);
        String::from_utf8_lossy(&head).into_owned()
    }
}

/// Splits a stream into lines, each of which is capped.
pub struct Lines(Capture);

impl Lines {
    const LIMIT: usize = 4 << 20;

    pub fn new() -> Self {
        Self(Capture::new(Self::LIMIT))
    }

    pub fn push(&mut self, bytes: &[u8], on_line: &mut impl FnMut(&str)) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.0.push(piece);
            if piece.ends_with(b"\n") {
                self.flush(on_line);
            }
        }
    }

    pub fn flush(&mut self, on_line: &mut impl FnMut(&str)) {
        if !self.0.is_empty() {
            on_line(self.0.take().trim_end_matches(['\n', '\r']));
        }
    }
}
