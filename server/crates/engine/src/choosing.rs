//! Offers the models that are at hand when the search has no fix, to a user who has never chosen one.

use base::config::{Agent, chosen};
use base::display::one_line;
use base::{EventLog, Job, Offer, Stop, Task, config::Settings};
use models::provider_offers;
use oracle::Solver;

use crate::solvers::open_solver;

/// The editor's models, the agents that are installed, the providers whose key is set, and the local servers.
pub async fn offers(job: &Job, settings: &Settings) -> Vec<Offer> {
    let mut offers = Vec::new();
    if let Some(editor) = &job.editor {
        offers.extend(editor.list().await.into_iter().map(|model| Offer {
            model: format!("editor/{}", model.id),
            destination: format!("Sends code to {}, through the editor.", one_line(&model.vendor, 60)),
        }));
    }
    let agents =
        Agent::names(&settings.models).into_iter().filter_map(|name| Agent::named(name, &settings.models).ok());
    offers.extend(agents.filter_map(|agent| agent::offer(&agent)));
    offers.extend(provider_offers(&settings.models).await);
    offers
}

/// The task with the model that the user picks, and its solver. `stop` is what the search came to.
pub async fn ask_for_model(
    task: &Task,
    events: &EventLog,
    stop: &Stop,
) -> Option<anyhow::Result<(Task, Box<dyn Solver>)>> {
    let chooser = task.chooser.as_ref().filter(|_| !task.config.has_model())?;
    let offers = Some(offers(task, &task.config.settings).await).filter(|offers| !offers.is_empty())?;
    let why = events.secrets.mask(stop.brief.as_deref().unwrap_or("The built-in search found no fix."));
    let mut task = task.clone();
    task.config.settings.model = events.wait_for_user(chooser.choose(&why, &offers)).await?;
    let (settings, solver) = (&task.config.settings, open_solver(&task).await);
    // An editor's model would be of no use at a terminal, so the editor itself remembers it.
    if solver.is_ok() && !settings.model.starts_with("editor/") {
        chosen::remember(&task.config.dirs, &settings.model)
            .unwrap_or_else(|error| events.notice(format!("{error:#}")));
    }
    (!settings.is_builtin()).then(|| solver.map(|solver| (task.clone(), solver)))
}
