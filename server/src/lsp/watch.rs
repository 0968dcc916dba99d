//! The tasks that run for as long as the server does.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use engine::{RelPath, UserReports, blocking};
use tokio::time::timeout;

use super::state::{Server, State};

const PREVIEW_PAUSE: Duration = Duration::from_millis(20);

/// Editors move diagnostics along with the text, and a file can hold thousands, so these wait for a pause in typing.
const DIAGNOSTICS_PAUSE: Duration = Duration::from_millis(200);

/// Many clients watch no files, or leave out the ignored folders where runners write, so the server looks itself.
const POLL: Duration = Duration::from_millis(500);

impl Server {
    pub fn start_watching(&self) {
        self.peer.spawn(self.clone().follow(PREVIEW_PAUSE, State::follow_pending));
        self.peer.spawn(self.clone().follow(DIAGNOSTICS_PAUSE, State::publish_failures));
        self.peer.spawn(self.clone().watch_disk());
    }

    /// Calls `update` after changes, once they pause for `pause`, and at the latest after ten times that.
    async fn follow(self, pause: Duration, update: fn(&mut State)) {
        let mut changes = self.changes();
        loop {
            update(&mut self.state());
            if changes.changed().await.is_err() {
                return;
            }
            timeout(pause * 10, async { while let Ok(Ok(())) = timeout(pause, changes.changed()).await {} }).await.ok();
        }
    }

    async fn watch_disk(self) {
        let mut readers: HashMap<PathBuf, UserReports> = HashMap::new();
        loop {
            let watched = self.watched();
            readers.retain(|root, _| watched.contains_key(root));
            for (root, folders) in watched.clone() {
                let mut reader = readers.remove(&root).unwrap_or_else(|| UserReports::new(root.clone()));
                let Ok((findings, reader)) = blocking(move || (reader.news(&folders), reader)).await else { continue };
                self.state().record_findings(&root, &findings);
                readers.insert(root, reader);
            }
            {
                let mut state = self.state();
                if state.documents.drop_stale() {
                    state.changed();
                }
                // A closed file of a pending fix can change without a word from the client.
                state.follow_pending();
            }
            let folders: usize = watched.values().map(BTreeSet::len).sum();
            let more_to_watch = self
                .until(|state| state.projects.values().map(|project| project.watched.len()).sum::<usize>() > folders);
            timeout(POLL, more_to_watch).await.ok();
        }
    }

    fn watched(&self) -> HashMap<PathBuf, BTreeSet<RelPath>> {
        self.state().projects.iter().map(|(root, project)| (root.clone(), project.watched.clone())).collect()
    }
}
