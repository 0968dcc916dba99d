//! Takes the snapshot, and sets up what its tests may see and reach.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use base::permission::{Decision, Kind, Policy, Request, credential_stores};
use base::{Buffers, EventLog, Patch, RelPath, Task, blocking};
use evidence::delete_unmasked_caches;
use system::sandbox_available;
use testbed::{Launcher, LocalTestbed, Reach, resolve};

use crate::secrets;

pub async fn open_testbed(task: &Task, events: &EventLog) -> Result<Arc<LocalTestbed>> {
    open_testbed_expecting(task, events, Vec::new()).await
}

/// For runs with a patch that brings `absent` files, which may hold tests.
pub async fn open_testbed_expecting(task: &Task, events: &EventLog, absent: Vec<RelPath>) -> Result<Arc<LocalTestbed>> {
    let (root, buffers, config) = (task.root.clone(), task.buffers.clone(), task.config.clone());
    let told = config.dirs.data.join("told-no-sandbox");
    if config.settings.sandbox && !sandbox_available() && !told.exists() {
        events.notice("This system offers no sandbox, so tests and commands can write wherever you can.");
        _ = std::fs::create_dir_all(&config.dirs.data).and_then(|()| std::fs::write(told, ""));
    }
    let (secrets, stores) =
        (events.secrets.clone(), Vec::from_iter(std::env::home_dir().as_deref().map(credential_stores)).concat());
    let to_hide = stores.clone();
    let launcher = blocking(move || {
        let policy = Policy::open(&config.settings.allow, &config.settings.deny, &config.dirs.project_data(&root))?;
        let mut launcher = Launcher::open(&root, &buffers, &config.dirs, config.settings)?;
        launcher.secrets = secrets;
        launcher.shadow.expect_files(&absent);
        grant(&launcher, &policy, &to_hide);
        delete_unmasked_caches(&config.dirs.data);
        anyhow::Ok(launcher)
    });
    let launcher = launcher.await??;
    launcher.shadow.ask_what_is_tracked().await;
    let learn = move || {
        secrets::learn(&launcher, &stores);
        launcher
    };
    Ok(Arc::new(LocalTestbed::new(blocking(learn).await?)))
}

/// Gives tests and wrong code what the rules allow without a question.
pub fn grant(launcher: &Launcher, policy: &Policy, stores: &[PathBuf]) {
    let allows = |request: Request| policy.decide(&request) == Decision::Allow;
    policy.writable_paths().iter().for_each(|path| launcher.allow(path));
    stores.iter().filter(|it| !allows(Request::secrets(&it.to_string_lossy()))).for_each(|store| launcher.hide(store));
    let (kind, reach) = match launcher.reach_of_wrong_code() {
        Some(_) => (Kind::Network, Reach::Private),
        None => (Kind::Unconfined, Reach::Usual),
    };
    if allows(Request::for_search(kind, "")) {
        launcher.let_wrong_code_reach(reach);
    }
}

/// Starts the runner of each suite in `folder`, and runs no test. Each gives a line about itself, or its problem.
pub async fn describe_runners(task: &Task) -> Result<Vec<Result<String>>> {
    let (root, config) = (task.root.clone(), task.config.clone());
    let testbed = LocalTestbed::new(
        blocking(move || Launcher::open(&root, &Buffers::new(), &config.dirs, config.settings)).await??,
    );
    let (mut reserved, mut lines) = (testbed.reserve(&Patch::default()).await?, Vec::new());
    for (suite, _) in resolve(testbed.shadow(), &task.folder, &[], &task.config.settings)? {
        let line = reserved.runner(&suite).await.map(|runner| {
            let tools = runner.describe().map(|tools| format!(": {tools}")).unwrap_or_default();
            testbed.shadow().hide(&format!("{suite:?}{tools}; fixes are proved by `{}`", runner.own_command()))
        });
        lines.push(line.map_err(|error| anyhow::anyhow!(testbed.shadow().hide(&format!("{suite:?}: {error:#}")))));
    }
    Ok(lines)
}
