//! Failures as text for a model.

use std::fmt::Write;

use crate::display::{clip, count, one_line, strip_colours};
use crate::test_report::{Failure, Frame};

pub const MOST_FRAMES: usize = 7;

/// One failure in about `budget` bytes: the message, the frames with their values, and the runner's further account.
pub fn describe(failure: &Failure, budget: usize) -> String {
    let message = strip_colours(&failure.message);
    let mut text = format!("{}\n", clip(message.trim(), (budget / 2).max(300)));
    let frames = traceback(&failure.frames, budget.saturating_sub(text.len()) * 3 / 5);
    let detail = strip_colours(&failure.detail);
    // The account often repeats the message, with no more than the exception's type before it.
    let said: Vec<&str> = message.lines().map(str::trim).collect();
    let is_type = |prefix: &str| !prefix.trim_end().contains(' ');
    let repeats = |line: &str| said.iter().any(|said| !said.is_empty() && line.strip_suffix(said).is_some_and(is_type));
    let news: Vec<&str> = detail.lines().filter(|line| !line.trim().is_empty() && !repeats(line.trim())).collect();
    let room = budget.saturating_sub(text.len() + frames.len());
    if !news.is_empty() && room > 100 {
        _ = writeln!(text, "{}", clip(&news.join("\n"), room));
    }
    text + &frames
}

/// The test's own frame and the innermost ones say most, so they are kept first and get most of the room.
pub fn traceback(frames: &[Frame], budget: usize) -> String {
    let inner = frames.len().saturating_sub(MOST_FRAMES - 1).max(1);
    let (mut lines, mut told) = (Vec::new(), Vec::new());
    let mut room = budget;
    for (index, frame) in frames.iter().enumerate().rev().filter(|(index, _)| *index == 0 || *index >= inner) {
        let function =
            if frame.function.is_empty() { String::new() } else { format!(" in {}", one_line(&frame.function, 80)) };
        let mut line = format!("at {}:{}{function}", frame.file, frame.line);
        let share = if index == 0 { room } else { room / 2 };
        // Short values first: they are the ones that can be checked at a glance. An object is described only once.
        let mut locals: Vec<_> =
            frame.locals.iter().filter(|(_, value)| value.len() < 40 || !told.contains(&value)).collect();
        locals.sort_by_key(|(_, value)| value.len() / 40);
        let mut separator = ": ";
        for (name, value) in locals {
            let local = format!("{separator}{name} = {}", shortened(value, (share / 3).clamp(40, 200)));
            if line.len() + local.len() <= share {
                line += &local;
                separator = "; ";
                told.push(value);
            }
        }
        room = room.saturating_sub(line.len());
        if index == 0 && inner > 1 {
            lines.push(format!("… {}\n", count(inner - 1, "more frame")));
        }
        lines.push(line + "\n");
    }
    lines.into_iter().rev().collect()
}

/// Spaces inside a value may be the very fault, so they stay as they are.
pub fn shortened(value: &str, most: usize) -> String {
    let (start, rest) = value.split_at(value.floor_char_boundary(most));
    start.replace('\n', "\\n") + if rest.is_empty() { "" } else { "…" }
}
