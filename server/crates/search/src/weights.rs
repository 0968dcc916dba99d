//! What each kind of edit, and each sign around it, does to its odds. `tests/bench/fit_weights.py` writes the table.

use std::collections::HashMap;
use std::sync::LazyLock;

/// A natural logarithm. A sign that the table lacks has no effect.
pub fn weight(sign: &str) -> f64 {
    static WEIGHTS: LazyLock<HashMap<&str, f64>> = LazyLock::new(|| {
        let rows = include_str!("weights.txt").lines().filter_map(|line| line.trim().split_once(' '));
        rows.filter_map(|(weight, sign)| Some((sign, weight.parse().ok()?))).collect()
    });
    WEIGHTS.get(sign).copied().unwrap_or_default()
}
