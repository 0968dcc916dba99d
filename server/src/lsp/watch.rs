//! The tasks that run for as long as the server does.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use engine::{RelPath, UserReports, blocking};
use tokio::time::timeout;

use super::state::Server;

type Readers = HashMap<PathBuf, UserReports>;

const PREVIEW_PAUSE: Duration = Duration::from_millis(20);

/// Editors move diagnostics along with the text, and a file can hold thousands, so these wait for a pause in typing.
const DIAGNOSTICS_PAUSE: Duration = Duration::from_millis(200);

/// Many clients watch no files, or leave out the ignored folders where runners write, so the server looks itself.
const POLL: Duration = Duration::from_millis(500);

impl Server {
    pub fn start_watching(&self) {
        let (server, publish) = (self.clone(), async |server: Server| server.state().publish_failures());
        self.peer.spawn(server.clone().follow(PREVIEW_PAUSE, async |server: Server| server.follow_fixes().await));
        self.peer.spawn(server.clone().follow(DIAGNOSTICS_PAUSE, publish));
        self.peer.spawn(server.watch_disk());
    }

    /// Calls `update` after changes, once they pause for `pause`, and at the latest after ten times that.
    async fn follow<F: Future<Output = ()>>(self, pause: Duration, update: impl Fn(Self) -> F) {
        let mut changes = self.changes();
        loop {
            update(self.clone()).await;
            if changes.changed().await.is_err() {
                return;
            }
            timeout(pause * 10, async { while let Ok(Ok(())) = timeout(pause, changes.changed()).await {} }).await.ok();
        }
    }

    async fn watch_disk(self) {
        let mut readers = HashMap::new();
        loop {
            let (server, watched) = (self.clone(), self.watched());
            let folders: usize = watched.values().map(BTreeSet::len).sum();
            readers = blocking(move || server.look_at_disk(watched, readers)).await.unwrap_or_default();
            // A closed file of a fix can change without a word from the client.
            self.follow_fixes().await;
            let more_to_watch = self
                .until(|state| state.projects.values().map(|project| project.watched.len()).sum::<usize>() > folders);
            timeout(POLL, more_to_watch).await.ok();
        }
    }

    fn look_at_disk(&self, watched: HashMap<PathBuf, BTreeSet<RelPath>>, mut readers: Readers) -> Readers {
        readers.retain(|root, _| watched.contains_key(root));
        for (root, folders) in watched {
            let reader = readers.entry(root.clone()).or_insert_with(|| {
                self.restore_fixes(&root).unwrap_or_else(|error| tracing::warn!(%error, "no fixes were restored"));
                UserReports::new(root.clone())
            });
            self.take_findings(&root, &reader.news(&folders));
        }
        let failing = self.state().failing_places();
        if failing.iter().filter(|place| self.load(place)).count() > 0 {
            self.state().changed();
        }
        self.state().documents.forget_unused();
        readers
    }

    fn watched(&self) -> HashMap<PathBuf, BTreeSet<RelPath>> {
        self.state().projects.iter().map(|(root, project)| (root.clone(), project.watched.clone())).collect()
    }
}
