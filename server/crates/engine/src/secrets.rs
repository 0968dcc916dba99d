//! Learns a project's secrets before any test has run, so that they are masked under whatever name they turn up.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use base::RelPath;
use base::permission::{SHORTEST_SECRET, Secrets, is_secret_file, values_in};
use testbed::{Launcher, Shadow, read_disk};

/// In a larger project, the files whose names suggest settings are read first.
const MOST_FILES: usize = 3000;
const LARGEST_FILE: usize = 300_000;
const MOST_LOCAL_VALUES: usize = 5000;
const MOST_FILES_IN_A_STORE: usize = 50;

pub fn learn(launcher: &Launcher, stores: &[PathBuf]) {
    let (shadow, secrets) = (&*launcher.shadow, &launcher.secrets);
    secrets.know_paths(shadow.files().iter().map(RelPath::as_str));
    let linked = shadow.links().into_iter().filter(|link| is_secret_file(link.as_str()));
    for file in shadow.files_where(is_secret_file).into_iter().chain(linked) {
        secrets.learn_file(file.as_str(), &shadow.text(&file).unwrap_or_default());
    }
    learn_outside(secrets, shadow.root(), stores);

    let mut local = BTreeSet::new();
    let mut ignored = shadow.ignored_files();
    ignored.extend(shadow.links());
    ignored.retain(|file| launcher.withholds(file));
    for (file, text) in texts(shadow, &ignored) {
        secrets.learn_from(file.as_str(), &text);
        let values = values_in(file.as_str(), &text).into_iter().filter(|value| value.len() >= SHORTEST_SECRET);
        local.extend(values.take(MOST_LOCAL_VALUES.saturating_sub(local.len()).max(100)));
    }
    // What the project's own files say too is no secret of a local one.
    let local = Vec::from_iter(local);
    let (finder, mut public) = (AhoCorasick::new(&local).ok().filter(|_| !local.is_empty()), BTreeSet::new());
    for (file, text) in texts(shadow, shadow.files()) {
        secrets.learn_from(file.as_str(), &text);
        public.extend(finder.iter().flat_map(|it| it.find_overlapping_iter(&text)).map(|it| it.pattern().as_usize()));
    }
    local.iter().enumerate().filter(|(at, _)| !public.contains(at)).for_each(|(_, value)| secrets.learn_value(value));
}

fn texts<'a>(shadow: &'a Shadow, files: &'a [RelPath]) -> impl Iterator<Item = (&'a RelPath, String)> {
    let suggests_settings = |file: &&RelPath| {
        ["settings", "conf", "const", "secret", "cred", "env", "key", "local"]
            .iter()
            .any(|it| file.as_str().contains(it))
    };
    let (first, rest): (Vec<_>, Vec<_>) = files.iter().partition(suggests_settings);
    let read = first.into_iter().chain(rest).take(MOST_FILES).filter_map(|file| Some((file, shadow.read(file)?)));
    read.filter(|(_, it)| it.bytes.len() <= LARGEST_FILE).filter_map(|(file, it)| Some((file, it.text()?)))
}

/// Libraries look for a `.env` in every folder above the project. The stores are known even where they cannot be hidden.
fn learn_outside(secrets: &Secrets, root: &Path, stores: &[PathBuf]) {
    let text_of = |file: &Path| read_disk(file).and_then(|content| content.text()).unwrap_or_default();
    for file in root.ancestors().skip(1).flat_map(|it| [".env", ".env.local", ".envrc"].map(|name| it.join(name))) {
        secrets.learn_file(".env", &text_of(&file));
    }
    for store in stores {
        let inside = store.read_dir().into_iter().flatten().flatten().take(MOST_FILES_IN_A_STORE);
        for file in inside.map(|entry| entry.path()).chain([store.clone()]) {
            let (name, text) = (file.to_string_lossy(), text_of(&file));
            // A store has settings too, such as a region.
            match name.ends_with("rc") || name.ends_with("pgpass") || name.ends_with("token") {
                true => secrets.learn_file(&name, &text),
                false => secrets.learn_from(&name, &text),
            }
        }
    }
}
