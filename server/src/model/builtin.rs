//! The model that needs no model: search, and apply the best edit unless it is only a lead.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Call, Message, Model, ModelError, Reply, Request, Stop, Usage};
use crate::display::one_line;
use crate::repair::Listing;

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

    fn only_searches(&self) -> bool {
        true
    }
}

type Turn = (String, Vec<(&'static str, Value)>);

fn decide(request: &Request<'_>) -> Turn {
    if request.tools.iter().all(|tool| tool.name != "mutate") {
        return give_up(request, "The built-in search can only look for small edits that make a test pass.");
    }
    let answered = request.messages.windows(2).filter_map(|pair| match pair {
        [Message::Assistant(reply), Message::Results(results)] => Some(reply.calls.iter().zip(results).enumerate()),
        _ => None,
    });
    // A setting may let only the first call of a reply run, so the place in the script is counted from those that did.
    let counted = answered.flatten().filter(|(place, (_, result))| *place == 0 || !result.is_error);
    let ran: Vec<_> = counted.map(|(_, answered)| answered).collect();
    let searches = ran.iter().filter(|(call, _)| call.name == "mutate");
    let listings: Vec<_> = searches.map(|(_, result)| Listing::read(&result.content)).collect();
    let mut done = ran.len();
    for (thought, calls) in script(&listings).into_iter().filter(|_| ran.iter().all(|(_, result)| !result.is_error)) {
        if done < calls.len() {
            return (thought, calls.into_iter().skip(done).collect());
        }
        done -= calls.len();
    }
    give_up(request, &listings.last().map(excuse).unwrap_or_default())
}

/// The turns that follow from the searches so far, each for the case that the oracle has refused the one before.
fn script(listings: &[Listing]) -> Vec<Turn> {
    let search = ("mutate", json!({}));
    let mut turns = vec![("Searching for a small edit that makes the tests pass.".to_owned(), vec![search.clone()])];
    let (mut undo, mut tried) = (Vec::new(), Vec::new());
    for listing in listings.iter().filter(|listing| listing.is_credible) {
        let is_hasty = listing.is_early && std::ptr::eq(listing, &listings[0]);
        if let Some((title, edits)) = listing.fixes.first().filter(|(_, edits)| !tried.contains(&edits)) {
            tried.push(edits);
            let calls = undo.into_iter().chain(edits.iter().map(|edit| ("edit", json!(edit))));
            turns.push((format!("The search found {title}."), calls.collect()));
            let reversed = edits.iter().rev().map(|it| json!({"path": it.path, "old": it.new, "new": it.old}));
            undo = reversed.map(|arguments| ("edit", arguments)).collect();
        }
        if is_hasty {
            let calls = std::mem::take(&mut undo).into_iter().chain([search.clone()]);
            turns.push((
                "The full check refused that. Searching again, with all of the suite.".to_owned(),
                calls.collect(),
            ));
        }
    }
    turns
}

fn excuse(listing: &Listing) -> String {
    let tried: String =
        listing.headline.split_inclusive(". ").take_while(|it| !it.contains(" the tests pass")).collect();
    let tried = tried.trim_end();
    let suspects = listing.headline.find("Most suspect").map_or("", |at| &listing.headline[at..]);
    let shown = listing.fixes.iter().flat_map(|(_, edits)| edits.first()).map(|edit| {
        let changed = edit.new.lines().filter(|line| !edit.old.lines().any(|old| old == *line));
        format!("`{}` in {}", one_line(&changed.collect::<Vec<_>>().join(" "), 60), edit.path)
    });
    let shown = shown.take(2).collect::<Vec<_>>().join("; ");
    match (listing.fixes.is_empty(), listing.is_credible) {
        (true, _) => listing.headline.clone(),
        (false, true) => format!("{tried} Those that pass the failing tests were refused by the full check ({shown})."),
        (false, false) => {
            format!("{tried} Leads that pass, but are no fix: {shown}. As for the first: {} {suspects}", listing.doubt)
        }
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
