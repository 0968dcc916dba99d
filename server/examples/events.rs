//! Fixes the tests named on the command line, and prints some of the events on the way.

use std::process::ExitCode;
use std::sync::Arc;

use testmend::{Answer, CancellationToken, Event, Frontend, Job, Request, async_trait};

struct Printer;

#[async_trait]
impl Frontend for Printer {
    fn event(&self, event: &Event) {
        match event {
            Event::ThinkEnd { turn, thought, .. } => println!("turn {turn}: {}", thought.escape_debug()),
            Event::ToolEnd { tool, ms, .. } => println!("{} took {ms} ms", tool.escape_debug()),
            _ => {}
        }
    }

    async fn permit(&self, request: &Request) -> Answer {
        println!("denied: {}", request.question());
        Answer::Deny
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let job = Job::new(".", std::env::args().skip(1)).hint("Prefer the smallest change.").setting("max_iterations", 10);
    let report = testmend::fix(job, Arc::new(Printer), &CancellationToken::new()).await;
    println!("{}\n{}", report.summary, report.diff);
    report.ending.exit_status().into()
}
