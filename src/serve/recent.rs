//! The latest conversations on `/v1/responses`, for clients that name an earlier response instead of sending it
//! again. They are in memory only, and the oldest make way for new ones.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::conversation::Said;

const LARGEST_TOTAL: usize = 32 << 20;
/// About what the tables themselves take for each conversation.
const OVERHEAD: usize = 400;

/// The user, and the id of the run that gave the last answer.
type Key = (String, String);

#[derive(Default)]
pub struct Recent {
    conversations: HashMap<Key, Vec<Arc<Said>>>,
    oldest_first: VecDeque<Key>,
    bytes: usize,
}

impl Recent {
    /// The conversation up to and with that run's answer.
    pub fn find(&self, user: &str, run: &str) -> Option<Vec<Arc<Said>>> {
        let key = (user.to_owned(), run.to_owned());
        self.conversations.get(&key).cloned()
    }

    pub fn keep(&mut self, user: &str, run: &str, messages: Vec<Arc<Said>>) {
        let key = (user.to_owned(), run.to_owned());
        if self.conversations.contains_key(&key) {
            return;
        }
        self.bytes += size(&messages);
        self.conversations.insert(key.clone(), messages);
        self.oldest_first.push_back(key);
        while self.bytes > LARGEST_TOTAL
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            let dropped = self.conversations.remove(&oldest).unwrap_or_default();
            self.bytes -= size(&dropped);
        }
    }
}

fn size(messages: &[Arc<Said>]) -> usize {
    OVERHEAD + messages.iter().map(|said| said.bytes()).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_conversation_makes_way() {
        let mut recent = Recent::default();
        let large = Arc::new(Said::answer(&"x".repeat(LARGEST_TOTAL * 2 / 5)));
        for run in ["a", "b", "c"] {
            recent.keep("clerk", run, vec![large.clone()]);
        }
        let kept = ["a", "b", "c"].map(|run| recent.find("clerk", run).is_some());
        assert_eq!(kept, [false, true, true]);
    }
}
