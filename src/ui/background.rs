//! The front end of one run among many. It shows only trouble, under a label, and approves nothing.

use indicatif::ProgressBar;

use crate::types::event::{Event, Frontend};

pub struct Background {
    pub label: String,
    pub bar: ProgressBar,
    pub quiet: bool,
}

impl Background {
    pub fn say(&self, text: &str) {
        self.bar
            .suspend(|| super::tell(&format!("{}: {text}", self.label)));
    }
}

impl Frontend for Background {
    fn event(&self, event: &Event) {
        match *event {
            Event::Warning { text } => self.say(text),
            Event::Remembered { id, text } => self.say(&format!("remembered as {id}: {text}")),
            Event::Notice { text } if !self.quiet => self.say(text),
            Event::Retry { reason, wait_s } if !self.quiet => {
                self.say(&super::retry(reason, wait_s))
            }
            _ => {}
        }
    }
}
