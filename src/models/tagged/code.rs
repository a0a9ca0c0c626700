//! Follows Markdown as it streams, far enough to tell whether a place is inside a code span or fence.

#[derive(Default)]
pub struct Code {
    fence: Option<Fence>,
    /// The number of backticks that opened the span.
    span: Option<usize>,
    line_has_words: bool,
}

struct Fence {
    mark: char,
    length: usize,
    opened_on_this_line: bool,
}

impl Code {
    pub fn is_open(&self) -> bool {
        self.fence.is_some() || self.span.is_some()
    }

    /// Whether the line so far is blank.
    pub fn is_at_line_start(&self) -> bool {
        !self.line_has_words
    }

    pub fn take_words(&mut self) {
        self.line_has_words = true;
    }

    pub fn end_line(&mut self) {
        self.line_has_words = false;
        // A stray backtick must not make code of all the rest.
        self.span = None;
        if let Some(fence) = &mut self.fence {
            fence.opened_on_this_line = false;
        }
    }

    /// Takes `length` backticks or tildes in a row.
    pub fn take_run(&mut self, mark: char, length: usize) {
        if let Some(fence) = &self.fence {
            let may_close_here = self.is_at_line_start() || fence.opened_on_this_line;
            if may_close_here && mark == fence.mark && length >= fence.length {
                self.fence = None;
            }
        } else if let Some(opening) = self.span {
            if mark == '`' && length == opening {
                self.span = None;
            }
        } else if length >= 3 && (mark == '`' || self.is_at_line_start()) {
            self.fence = Some(Fence {
                mark,
                length,
                opened_on_this_line: true,
            });
        } else if mark == '`' {
            self.span = Some(length);
        }
    }
}
