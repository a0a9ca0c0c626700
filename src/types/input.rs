//! A question as a front end hands it over, before it is scanned for secrets.

use super::message::Image;

/// A question. An empty one lets the model go on from where it stopped.
#[derive(Default)]
pub struct Input {
    /// What the user typed. Only URLs in here may be fetched unasked.
    pub typed: String,
    /// Piped input, attachments, or a prompt that came from elsewhere.
    pub material: String,
    /// Attached images.
    pub images: Vec<Image>,
}

impl Input {
    /// A question that the user typed.
    pub fn typed(text: &str) -> Self {
        Self {
            typed: text.to_owned(),
            ..Self::default()
        }
    }

    /// A question from a file, a request or another model.
    pub fn untrusted(text: &str) -> Self {
        Self {
            material: text.to_owned(),
            ..Self::default()
        }
    }

    /// Adds the material and the images of `more`.
    pub(crate) fn append(&mut self, more: Self) {
        self.material = join_paragraphs(&self.material, more.material);
        self.images.extend(more.images);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.typed.is_empty() && !self.has_outside_content()
    }

    /// Whether it holds anything that the user did not type.
    pub(crate) fn has_outside_content(&self) -> bool {
        !self.material.is_empty() || !self.images.is_empty()
    }

    /// All of its text, and its images.
    pub(crate) fn into_parts(self) -> (String, Vec<Image>) {
        (join_paragraphs(&self.typed, self.material), self.images)
    }
}

/// The second text may be large piped input, so it is reused instead of copied.
fn join_paragraphs(first: &str, mut second: String) -> String {
    if first.is_empty() || second.is_empty() {
        second.push_str(first);
    } else {
        second.insert_str(0, &format!("{first}\n\n"));
    }
    second
}
