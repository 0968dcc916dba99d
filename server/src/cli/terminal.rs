//! Standard error and the keyboard: the trace, the spinner and the questions.

use std::io::IsTerminal;
use std::time::Duration;

use async_trait::async_trait;
use console::{Style, style};
use engine::display::one_line;
use engine::permission::{Answer, Request};
use engine::trace::{self, Line, Tone, Trace};
use engine::{Chooser, Event, Frontend, Offer, discard_typed_keys};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::output::{coloured, print_error};

pub struct Terminal {
    screen: Mutex<Screen>,
    /// Calls that run in parallel ask one after another.
    keyboard: tokio::sync::Mutex<()>,
}

struct Screen {
    trace: Trace,
    spinner: Option<ProgressBar>,
    /// While a question is open, lines wait here, so that none lands in the middle of the answer.
    held: Option<Vec<Line>>,
}

impl Terminal {
    pub fn new(verbose: bool) -> Self {
        let screen = Screen { trace: Trace::new(verbose), spinner: None, held: None };
        Self { screen: Mutex::new(screen), keyboard: tokio::sync::Mutex::new(()) }
    }

    pub fn can_ask() -> bool {
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    pub fn stop_spinning(&self) {
        self.screen.lock().spin(None);
    }

    /// Removes the spinner, and prints a line of our own.
    pub fn say(&self, tone: Tone, text: &str) {
        let mut screen = self.screen.lock();
        screen.spin(None);
        screen.print(Line::new("", tone, text));
    }

    /// The answer in lower case, which is empty at the end of input.
    pub async fn ask(&self, question: &str, choices: &str) -> String {
        let _keyboard = self.keyboard.lock().await;
        let mut open = OpenQuestion::show(self, question, choices);
        // A thread of its own, as the runtime would wait for a blocking task that still reads when the run is cancelled.
        let (sender, typed) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || sender.send(std::io::stdin().lines().next()));
        let answer = typed.await.ok().flatten().and_then(Result::ok);
        open.is_answered = answer.is_some();
        answer.unwrap_or_default().trim().to_lowercase()
    }
}

#[async_trait]
impl Frontend for Terminal {
    fn event(&self, event: &Event) {
        let mut screen = self.screen.lock();
        if matches!(event, Event::AgentEnd { .. }) {
            screen.spin(None);
        }
        for line in screen.trace.lines(event) {
            screen.print(line);
        }
        if let Some(activity) = trace::activity(event) {
            screen.spin(Some(activity));
        }
    }

    async fn permit(&self, request: &Request) -> Answer {
        if !Self::can_ask() {
            return Answer::NobodyToAsk;
        }
        match self.ask(&request.question(), "[n] Deny  [y] Allow once  [a] Always allow:").await.as_str() {
            "y" | "yes" => Answer::Once,
            "a" | "always" => Answer::Always,
            _ => Answer::Deny,
        }
    }
}

#[async_trait]
impl Chooser for Terminal {
    async fn choose(&self, why: &str, offers: &[Offer]) -> Option<String> {
        let listed = (1..).zip(offers).map(|(number, Offer { model, destination })| {
            format!(
                "{number:3}  {}\n     {}\n",
                one_line(model, 100),
                style(one_line(destination, 300)).for_stderr().dim()
            )
        });
        let choices =
            format!("{}[a number, remembered for all projects]  [n] Not now  [never]:", listed.collect::<String>());
        loop {
            match self.ask(&format!("{why} Go on with a language model?"), &choices).await.as_str() {
                "never" => return Some("builtin".to_owned()),
                "" | "n" | "no" => return None,
                answer => match answer.parse::<usize>().ok().and_then(|number| offers.get(number.wrapping_sub(1))) {
                    Some(offer) => return Some(offer.model.clone()),
                    None => self.say(Tone::Warning, "Type the number of a model, `n` or `never`."),
                },
            }
        }
    }
}

impl Screen {
    fn print(&mut self, line: Line) {
        let text = coloured(&line, Style::new().for_stderr());
        match (&mut self.held, &self.spinner) {
            (Some(held), _) => held.push(line),
            (None, Some(spinner)) => spinner.suspend(|| print_error(&text)),
            (None, None) => print_error(&text),
        }
    }

    fn spin(&mut self, activity: Option<String>) {
        match activity.filter(|_| self.held.is_none() && std::io::stderr().is_terminal()) {
            Some(activity) => self.spinner.get_or_insert_with(spinner).set_message(activity),
            None => self.spinner.take().iter().for_each(ProgressBar::finish_and_clear),
        }
    }
}

struct OpenQuestion<'a> {
    terminal: &'a Terminal,
    is_answered: bool,
}

impl<'a> OpenQuestion<'a> {
    fn show(terminal: &'a Terminal, question: &str, choices: &str) -> Self {
        let mut screen = terminal.screen.lock();
        screen.spin(None);
        screen.held = Some(Vec::new());
        // Keys typed before a question was shown must not answer it.
        discard_typed_keys();
        print_error(&format!("{}\n{choices} ", style(question).for_stderr().bold()));
        Self { terminal, is_answered: false }
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            print_error("\n");
        }
        let mut screen = self.terminal.screen.lock();
        screen.held.take().into_iter().flatten().for_each(|line| screen.print(line));
    }
}

fn spinner() -> ProgressBar {
    let look = ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {wide_msg}");
    let spinner = ProgressBar::new_spinner().with_style(look.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}
