//! Finishes the renames and moves that the user's own changes have begun.

use std::ops::Range;

use base::RelPath;
use languages::Language;
use languages::syntax::text;

use crate::candidate::{Candidate, Change, File};
use crate::edit::{Edit, Family};
use crate::moves::Move;
use crate::plan::Planner;
use crate::problem::Problem;
use crate::renames::{self, Scope};

const MOST_FILES: usize = 20_000;
/// A file that has gone has moved to one with this share of its lines.
const SAME_LINES: f64 = 0.8;

/// None if no source file is left behind.
pub fn finish(problem: &Problem<'_>, planner: &mut Planner<'_>) -> Option<Candidate> {
    let shadow = problem.testbed.shadow();
    let code = || {
        let files = shadow.files().iter().filter(|path| Language::of(path.as_str()).is_some()).take(MOST_FILES);
        files.filter_map(|path| Some((path, shadow.text_with(problem.base, path)?)))
    };
    let (mut renames, mut moves) = (Vec::new(), Vec::new());
    for change in problem.evidence.changes() {
        let parse = |text: &str| File::parse(change.file.clone(), text.to_owned());
        let Some((before, now)) = parse(&change.before).zip(parse(&change.after)) else { continue };
        renames.extend(renames::between(&before, &now));
        let mut moved = |name: Option<&str>, holds: &dyn Fn(&str) -> bool| {
            let homes: Vec<&RelPath> = code().filter(|(_, text)| holds(text)).map(|(path, _)| path).collect();
            if let [to] = homes[..] {
                moves.push(Move { from: change.file.clone(), to: to.clone(), name: name.map(str::to_owned) });
            }
            homes.len() == 1
        };
        if now.text.is_empty() && moved(None, &|text| has_lines_of(&before.text, text)) {
            continue;
        }
        let kept: Vec<&str> = renames::definitions(&now).map(|(_, name, _)| name).collect();
        let gone =
            renames::definitions(&before).filter(|(scope, name, _)| *scope == Scope::File && !kept.contains(name));
        for (_, name, node) in gone.take(20) {
            moved(Some(name), &|other| other.contains(name) && has_lines_of(text(node, &before.text), other));
        }
    }

    let stem = |path: &RelPath| path.name().split('.').next().unwrap_or_default().to_owned();
    let sought: Vec<_> = renames.iter().map(|it| it.old.clone()).chain(moves.iter().map(|it| stem(&it.from))).collect();
    let mut changes: Vec<Change> = Vec::new();
    let mentioning =
        code().take_while(|_| !sought.is_empty()).filter(|(_, text)| sought.iter().any(|it| text.contains(it)));
    for file in mentioning.filter_map(|(path, _)| planner.file(path)) {
        let renamed = renames.iter().flat_map(|it| it.uses_in(&file).into_iter().map(|at| (at, it.new.clone())));
        let edits: Vec<(Range<usize>, String)> =
            renamed.chain(moves.iter().flat_map(|it| it.edits_in(&file))).collect();
        for (range, new) in edits {
            let line = file.text[..range.start].matches('\n').count() as u32 + 1;
            let clashes = |it: &Change| {
                it.file.path == file.path && it.edit.range.start < range.end && range.start < it.edit.range.end
            };
            if !changes.iter().any(clashes) {
                let edit = Edit::new(range, new, line, Family::Rename, "the failure asks for it");
                changes.push(Change { file: file.clone(), edit, anchor: None });
            }
        }
    }
    let (odds, test) = (changes.first()?.edit.odds, problem.failing.first()?.clone());
    Some(Candidate { changes, odds, suspicion: 1.0, test, needs_import: true, needs_own_fork: false })
}

fn has_lines_of(old: &str, new: &str) -> bool {
    let lines: Vec<&str> = old.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let kept = lines.iter().filter(|line| new.contains(**line)).count();
    !lines.is_empty() && kept as f64 >= SAME_LINES * lines.len() as f64
}
