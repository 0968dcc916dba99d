//! What a front end gets back from a run.

use base::{Report, Stop};

use crate::fixes::Fixes;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub report: Report,
    /// What was verified. A run that ends otherwise than `fixed` has some if a group of its targets was fixed.
    pub fixes: Option<Fixes>,
    /// Why not everything was fixed.
    pub stop: Option<Stop>,
    /// The best unverified attempt of each group that was not fixed, as a masked diff.
    pub attempt: Option<String>,
    /// The test may be what is out of date.
    pub offer_update: bool,
    /// The model with which the run went on when the search had no fix.
    pub chosen_model: Option<String>,
}
