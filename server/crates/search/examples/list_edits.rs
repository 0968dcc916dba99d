//! Serves `tests/bench/fit_weights.py`: one sample in on each line, and the search's edits of it out.

fn main() -> anyhow::Result<()> {
    for sample in std::io::stdin().lines() {
        println!("{}", testmend_search::edits_with_signs(&sample?)?);
    }
    Ok(())
}
