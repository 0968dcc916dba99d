//! Notices which of a few files any process opens. That shows whether tests load a file, in whatever language.

use std::collections::BTreeSet;
use std::path::Path;

use base::RelPath;

pub struct Opened {
    events: inotify::Inotify,
    watched: Vec<(inotify::WatchDescriptor, RelPath)>,
}

impl Opened {
    /// None where the system cannot tell.
    pub fn watch<'a>(tree: &Path, files: impl IntoIterator<Item = &'a RelPath>) -> Option<Self> {
        let (events, mut watched) = (inotify::Inotify::init().ok()?, Vec::new());
        for file in files.into_iter().filter(|file| file.under(tree).is_file()) {
            let once = inotify::WatchMask::OPEN | inotify::WatchMask::ONESHOT;
            watched.push((events.watches().add(file.under(tree), once).ok()?, file.clone()));
        }
        Some(Self { events, watched })
    }

    pub fn finish(mut self) -> BTreeSet<RelPath> {
        let (mut opened, mut buffer) = (BTreeSet::new(), [0; 4096]);
        while let Ok(events) = self.events.read_events(&mut buffer) {
            for event in events.filter(|event| event.mask.contains(inotify::EventMask::OPEN)) {
                opened
                    .extend(self.watched.iter().filter(|(watch, _)| *watch == event.wd).map(|(_, file)| file.clone()));
            }
        }
        opened
    }
}
