//! The front end for editors, and the only module that knows the Language Server Protocol.
//!
//! Handlers change the [`State`] under one lock and never wait, read a file or compare texts while they hold it.
//! Whatever takes time is a task of its own. Standard output carries only protocol, and the user's files are never written here.

mod actions;
mod apply;
mod capabilities;
mod commands;
mod documents;
mod editor_models;
mod edits;
mod extensions;
mod failures;
mod frames;
#[cfg(test)]
mod generate;
mod handlers;
mod lenient;
mod observed;
mod offer;
mod peer;
mod pending;
mod position;
mod preview;
mod progress;
mod projects;
mod reason;
mod reporter;
mod reprove;
mod restore;
mod runs;
mod saving;
mod show;
mod state;
mod store;
mod targets;
mod texts;
mod uri;
mod verify;
mod watch;

use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{BufReader, duplex, stdin, stdout};
use tokio::time::timeout;
use tower_lsp::LspService;

use self::state::Server;

/// Time to answer what came just before `exit`. A handler that waits for the client would otherwise wait for ever.
const LAST_ANSWERS: Duration = Duration::from_millis(200);

/// Serves one client on standard input and output, until `exit` or the end of input.
pub async fn serve() -> ExitCode {
    let (service, socket) = LspService::build(Server::new)
        .custom_method("window/workDoneProgress/cancel", Server::cancel_progress)
        .custom_method("testmend/tests", Server::list_tests)
        .custom_method("testmend/diff", Server::diff_of)
        .custom_method("testmend/model", Server::model)
        .custom_method("testmend/offers", Server::offers)
        .custom_method("testmend/chatProgress", Server::chat_progress)
        .custom_method("testmend/observed", Server::observed)
        .custom_method(frames::MALFORMED, Server::refuse_frame)
        .finish();
    let server = service.inner().clone();
    let (filtered, input) = duplex(1 << 16);
    let mut protocol =
        pin!(tower_lsp::Server::new(input, stdout(), socket).concurrency_level(64).serve(service).fuse());
    let shut_down = tokio::select! {
        // The server has handled each message before the filter hands it the next.
        biased;
        () = &mut protocol => false,
        shut_down = frames::forward(BufReader::new(stdin()), filtered, stdout()) => shut_down,
    };
    tokio::join!(server.stop_runs(), timeout(LAST_ANSWERS, protocol)).1.ok();
    if shut_down { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
