//! What is to be judged.

use std::path::PathBuf;
use std::sync::Arc;

use base::{EventLog, Patch, RelPath};
use testbed::LocalTestbed;

pub struct Case<'a> {
    /// Its snapshot holds the change.
    pub testbed: Arc<LocalTestbed>,
    /// The same snapshot with the base's settings, if those run the tests in another way.
    pub with_old_settings: Option<Arc<LocalTestbed>>,
    /// Takes the change back.
    pub to_base: Patch,
    pub commit: &'a str,
    /// The suites that test this folder are run.
    pub folder: RelPath,
    /// Where results are kept from call to call.
    pub store: PathBuf,
    pub events: &'a EventLog,
}
