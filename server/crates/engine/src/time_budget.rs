//! Ends a run whose time is spent.

use std::time::Duration;

use base::config::Settings;
use base::{EventLog, Stop, out_of_time};

/// Drops `work` when `time_budget` is spent, even in the middle of a turn, but not during a proof or a question.
pub async fn within_time<T>(settings: &Settings, events: &EventLog, work: impl Future<Output = T>) -> Result<T, Stop> {
    let time_runs_out = async {
        loop {
            let left = settings.time_budget.duration().saturating_sub(events.elapsed());
            if left.is_zero() && !events.is_held() {
                break;
            }
            tokio::time::sleep(left.max(Duration::from_millis(100))).await;
        }
    };
    tokio::select! {
        biased;
        done = work => Ok(done),
        () = time_runs_out => Err(out_of_time(settings)),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use base::config::Seconds;
    use base::permission::{Answer, Request};
    use base::{Ending, Event, Frontend};
    use tokio::time::sleep;

    use super::*;

    struct SlowUser;

    #[async_trait::async_trait]
    impl Frontend for SlowUser {
        fn event(&self, _: &Event) {}

        async fn permit(&self, _: &Request) -> Answer {
            sleep(Duration::from_secs(500)).await;
            Answer::Once
        }
    }

    #[tokio::test(start_paused = true)]
    async fn time_runs_out_within_a_turn_but_not_in_a_question_or_a_proof() {
        let settings = Settings { time_budget: Seconds(60.0), ..Settings::default() };
        let (events, seconds, mut done) = (EventLog::new(Arc::new(SlowUser)), Duration::from_secs, Vec::new());
        let work = async {
            events.ask(&Request::edit_tests("a")).await;
            sleep(seconds(50)).await;
            done.push("turn");
            events.uninterrupted(sleep(seconds(1000))).await;
            done.push("proof");
            sleep(seconds(1)).await;
            done.push("next turn");
        };
        assert_eq!(within_time(&settings, &events, work).await.unwrap_err().ending, Ending::BudgetSpent);
        assert_eq!(done, ["turn", "proof"]);
    }
}
