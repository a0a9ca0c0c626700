//! Puts a question to the user during a run. Nothing that was typed before it appeared can answer it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::screen::{self, Part, Screen};
use super::tty::Tty;
use crate::sys::terminal::Mode;
use crate::util::sync::Locked;
use crate::util::text;

/// Shows `details`, which are styled lines, and then `prompt`. The result is `None` if the user gives no answer.
pub async fn ask(screen: &Arc<Mutex<Screen>>, details: &str, prompt: &str) -> Option<String> {
    let reads_keys = screen.locked().reads_keys();
    if reads_keys {
        ask_on_input_line(screen, details, prompt).await
    } else {
        ask_on_tty(screen, details, prompt).await
    }
}

async fn ask_on_input_line(
    screen: &Arc<Mutex<Screen>>,
    details: &str,
    prompt: &str,
) -> Option<String> {
    let prompt = text::printable(prompt.trim_end());
    let (first_lines, last_line) = prompt.rsplit_once('\n').unwrap_or(("", &prompt));
    let mut lines = details.to_owned();
    if !first_lines.is_empty() {
        lines += &format!("{}\n", super::fitted(first_lines));
    }
    let answer = loop {
        if let Some(answer) = screen::change(screen, |screen| open(screen, &lines, last_line)) {
            break answer;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    };
    let _pause = Pause {
        screen,
        hides_typing: false,
    };
    answer.await.ok()
}

/// Shows the question, unless the user is in the middle of typing something else.
fn open(
    screen: &mut Screen,
    lines: &str,
    prompt: &str,
) -> Option<tokio::sync::oneshot::Receiver<String>> {
    screen.update();
    if screen.keyboard.is_typing() {
        screen.activity.status = Some("a question is waiting".into());
        return None;
    }
    screen.activity.status = None;
    screen.print(Part::Question, lines);
    screen.update();
    screen.is_paused = true;
    Some(screen.keyboard.open_question(prompt))
}

async fn ask_on_tty(screen: &Arc<Mutex<Screen>>, details: &str, prompt: &str) -> Option<String> {
    let tty = Tty::open()?;
    let hides_typing = screen::change(screen, |screen| {
        screen.print(Part::Question, "");
        let was_claimed = screen.release();
        screen.is_paused = true;
        was_claimed
    });
    let _pause = Pause {
        screen,
        hides_typing,
    };
    tty.show(details);
    tty.ask(prompt).await
}

/// Lets the output go on when it is dropped, which also happens when the run is cancelled.
struct Pause<'a> {
    screen: &'a Arc<Mutex<Screen>>,
    hides_typing: bool,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        screen::change(self.screen, |screen| {
            screen.keyboard.close_question();
            screen.is_paused = false;
            if self.hides_typing {
                screen.claim(Mode::NoEcho);
            }
        });
    }
}
