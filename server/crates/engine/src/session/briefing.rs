//! What the model is told besides the evidence: the project's instructions, its notes, and earlier tries.

use std::collections::BTreeSet;

use base::display::{clip, one_line};
use base::permission::is_secret_file;
use base::{Event, Notes, RelPath, Target, Task, follow_links};
use testbed::read_current;

use crate::history::{FixStatus, History, Run};
use crate::trace::Trace;

const INSTRUCTION_BYTES: usize = 12_000;
const EARLIER_TRIES: usize = 4;
const BYTES_PER_TRY: usize = 3_000;

/// What concerns this run most comes last, as a briefing that must be cut keeps more of its end.
pub fn write(task: &Task, history: &History, earlier: Option<Run>, is_turned_down: bool) -> String {
    let notes = Notes::of(&task.data()).read();
    let before = |run: &Run| history.find(run.record.continues.as_ref()?).ok();
    let mut tries: Vec<String> =
        std::iter::successors(earlier, before).take(EARLIER_TRIES).map(|run| retell(&run, is_turned_down)).collect();
    tries.reverse();
    let sections = [
        ("The project's instructions", instructions(task)),
        ("Notes kept from earlier runs", notes),
        (
            "Earlier tries, oldest first. Go on from what they learned; you start without their edits",
            tries.join("\n\n"),
        ),
    ];
    let filled = sections.into_iter().filter(|(_, text)| !text.is_empty());
    filled.map(|(title, text)| format!("## {title}\n{text}")).collect::<Vec<_>>().join("\n\n")
}

/// Each `AGENTS.md` from the root down to the folder and to the targets.
fn instructions(task: &Task) -> String {
    let place = |target: &Target| match target {
        Target::Test(id) => Some(id.file.clone()),
        Target::Spelled(spelling) => {
            RelPath::of(&task.root, follow_links(&task.folder.under(&task.root).join(spelling.split("::").next()?)))
        }
    };
    let places = task.targets.iter().filter_map(place).chain([task.folder.clone()]);
    let folders: BTreeSet<RelPath> = places.flat_map(|place| place.ancestors()).collect();
    let read = |folder: &RelPath| {
        let name = folder.join("AGENTS.md")?;
        // A cloned repository must not get any file of the user's sent by linking to it.
        let file = RelPath::of(&task.root, follow_links(&name.under(&task.root)))?;
        let is_private = is_secret_file(file.as_str()) || file.ancestors().any(|part| part.name() == ".git");
        let text = read_current(&task.root, &task.buffers, &file).filter(|_| !is_private)?.text()?;
        Some((name, text))
    };
    let files: Vec<_> = folders.iter().filter_map(read).collect();
    let shown =
        |(name, text): &(RelPath, String)| format!("{name}:\n{}", clip(text.trim(), INSTRUCTION_BYTES / files.len()));
    files.iter().map(shown).collect::<Vec<_>>().join("\n\n")
}

/// A fix can be turned down and still wait, for the user to go back to.
fn retell(run: &Run, is_turned_down: bool) -> String {
    let (mut trace, mut steps, mut hint, mut diff) = (Trace::new(false), String::new(), String::new(), String::new());
    for entry in run.entries().unwrap_or_default() {
        match &entry.event {
            Event::AgentStart { hint: Some(text), .. } => hint = format!("The user's hint: {}\n", one_line(text, 1000)),
            Event::AgentStart { .. } | Event::Tested { .. } | Event::Notice { .. } => {}
            event => steps.extend(trace.lines(event).iter().map(|line| format!("{}\n", line.to_string().trim()))),
        }
        if let Event::AgentEnd { report } = entry.event {
            diff = report.diff;
        }
    }
    let verdict = match run.record.fix.map(|fix| if is_turned_down { FixStatus::Discarded } else { fix }) {
        Some(FixStatus::Discarded) => "The user turned this fix down. Find another; this one will be refused:",
        Some(FixStatus::Applied) => "The user has applied this fix:",
        Some(FixStatus::Pending) => "This fixed some of the targets:",
        None => "",
    };
    let mut patches = format!("{verdict}\n{diff}");
    if let Some(attempt) = run.attempt() {
        patches += &format!("This was tried, and is no fix:\n{attempt}");
    }
    format!("{hint}{}{}", clip(&steps, BYTES_PER_TRY), clip(patches.trim(), BYTES_PER_TRY))
}
