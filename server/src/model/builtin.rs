//! The model that needs no model: search, apply the best edit, and if the oracle refuses it, the next.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Call, Message, Model, ModelError, Reply, Request, Stop, Usage};
use crate::display::one_line;
use crate::repair::Listing;

const MOST_ATTEMPTS: usize = 3;
const ADVICE: &str = "No language model was used; choose one with `--model`, TESTMEND_MODEL or the `model` setting \
    (`testmend doctor` shows how).";

/// It keeps no state: each reply follows from the conversation.
pub struct Builtin;

#[async_trait]
impl Model for Builtin {
    async fn reply(
        &self,
        request: &Request<'_>,
        _notice: &(dyn Fn(String) + Send + Sync),
    ) -> Result<Reply, ModelError> {
        let (thought, calls) = decide(request);
        let call = |((name, arguments), number): ((&str, Value), u32)| Call {
            id: format!("builtin_{}_{number}", request.messages.len()),
            name: name.to_owned(),
            arguments: Ok(arguments),
        };
        let calls: Vec<_> = calls.into_iter().zip(1..).map(call).collect();
        Ok(Reply {
            thought,
            stop: if calls.is_empty() { Stop::EndTurn } else { Stop::ToolUse },
            calls,
            ..Reply::default()
        })
    }

    async fn window(&self) -> Option<u64> {
        None
    }

    fn cost(&self, _usage: &Usage) -> Option<f64> {
        Some(0.0)
    }
}

type Turn = (String, Vec<(&'static str, Value)>);

fn decide(request: &Request<'_>) -> Turn {
    if request.tools.iter().all(|tool| tool.name != "mutate") {
        return give_up(request, "The built-in search can only look for small edits that make a test pass.");
    }
    let mut turns = request.messages.windows(2).filter_map(|pair| match pair {
        [Message::Assistant(reply), Message::Results(results)] => Some((reply.calls.first()?, results)),
        _ => None,
    });
    let Some((_, searched)) = turns.find(|(call, _)| call.name == "mutate") else {
        return ("Searching for a small edit that makes the tests pass.".to_owned(), vec![("mutate", json!({}))]);
    };
    let listing = Listing::read(searched.first().map_or("", |result| &result.content));
    let fixes = if listing.is_credible { &listing.fixes[..listing.fixes.len().min(MOST_ATTEMPTS)] } else { &[] };

    // One list of calls: each fix, after the calls that take back the one before it. A setting may let only the first
    // call of a reply run, so the place in the list is counted from the calls that did.
    let mut done = turns.flat_map(|(_, results)| results).filter(|result| !result.is_error).count();
    let is_blocked =
        matches!(request.messages.last(), Some(Message::Results(all)) if all.first().is_some_and(|it| it.is_error));
    let mut undo = Vec::new();
    for (title, edits) in fixes.iter().filter(|_| !is_blocked) {
        let calls: Vec<_> = undo.into_iter().chain(edits.iter().map(|edit| json!(edit))).collect();
        if done < calls.len() {
            let calls = calls.into_iter().skip(done).map(|arguments| ("edit", arguments));
            return (format!("The search found {title}."), calls.collect());
        }
        done -= calls.len();
        undo = edits.iter().rev().map(|edit| json!({"path": edit.path, "old": edit.new, "new": edit.old})).collect();
    }
    give_up(request, &excuse(&listing))
}

fn excuse(listing: &Listing) -> String {
    let mut sentences = listing.headline.split_inclusive(". ");
    let tried = sentences.next().unwrap_or_default().trim_end();
    let suspects = listing.headline.find("Most suspect").map_or("", |at| &listing.headline[at..]);
    let shown = listing.fixes.iter().flat_map(|(_, edits)| edits.first()).map(|edit| {
        let changed = edit.new.lines().filter(|line| !edit.old.lines().any(|old| old == *line));
        format!("`{}` in {}", one_line(&changed.collect::<Vec<_>>().join(" "), 60), edit.path)
    });
    let shown = shown.take(2).collect::<Vec<_>>().join("; ");
    match (listing.fixes.is_empty(), listing.is_credible) {
        (true, _) => listing.headline.clone(),
        (false, true) => format!("{tried} Those that pass the failing tests were refused by the full check ({shown})."),
        (false, false) => format!("{tried} Those that pass are likely accidents ({shown}). {suspects}"),
    }
}

fn give_up(request: &Request<'_>, why: &str) -> Turn {
    let summary = format!("{} {ADVICE}", why.trim_end());
    if request.tools.iter().all(|tool| tool.name != "finish") {
        return (summary, Vec::new());
    }
    (
        "The search has no fix to offer.".to_owned(),
        vec![("finish", json!({"outcome": "cannot_fix", "summary": summary}))],
    )
}
