//! The two tasks that run for as long as the server does.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use tokio::time::sleep;

use super::state::Server;
use crate::runner::leftovers::Leftovers;
use crate::workspace::{RelPath, blocking};

/// Long enough for a burst of keystrokes to cost one update.
const SETTLE: Duration = Duration::from_millis(30);

/// Many clients watch no files, or leave out the ignored folders where runners write, so the server looks itself.
const POLL: Duration = Duration::from_millis(500);

impl Server {
    pub async fn keep_client_current(self) {
        let mut changes = self.changes();
        while changes.changed().await.is_ok() {
            sleep(SETTLE).await;
            changes.mark_unchanged();
            let mut state = self.state();
            state.follow_pending();
            state.publish_failures();
        }
    }

    pub async fn watch_disk(self) {
        let mut readers: HashMap<PathBuf, Leftovers> = HashMap::new();
        loop {
            let watched = self.watched();
            readers.retain(|root, _| watched.contains_key(root));
            for (root, folders) in watched.clone() {
                let mut reader = readers.remove(&root).unwrap_or_else(|| Leftovers::new(root.clone()));
                let Ok((findings, reader)) = blocking(move || (reader.news(&folders), reader)).await else { continue };
                findings.iter().for_each(|finding| self.state().record_finding(&root, finding));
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
            let count = |watched: &HashMap<_, BTreeSet<_>>| watched.values().map(BTreeSet::len).sum::<usize>();
            let more_to_watch = self.until(|state| {
                state.projects.values().map(|project| project.watched.len()).sum::<usize>() > count(&watched)
            });
            tokio::time::timeout(POLL, more_to_watch).await.ok();
        }
    }

    fn watched(&self) -> HashMap<PathBuf, BTreeSet<RelPath>> {
        self.state().projects.iter().map(|(root, project)| (root.clone(), project.watched.clone())).collect()
    }
}
