//! Indented lines of code, folded where they would be too long.

const MAX_LINE: usize = 100;

/// Deeper code is indented no further, which keeps the text linear in the input.
const MAX_INDENT: usize = 15;

#[derive(Default)]
pub(super) struct Text {
    text: String,
    pub depth: usize,
}

impl Text {
    pub fn line(&mut self, mut line: &str) {
        let mut depth = self.depth.min(MAX_INDENT);
        let continued = depth + 1;
        loop {
            self.text.extend(std::iter::repeat_n("    ", depth));
            let room = MAX_LINE.saturating_sub(4 * depth).max(MAX_LINE / 2);
            let Some(end) = fold(line, room) else { break };
            self.text.extend([&line[..end], "\n"]);
            (line, depth) = (&line[end + 1..], continued);
        }
        self.text.extend([line, "\n"]);
    }

    /// Starts a paragraph.
    pub fn gap(&mut self) {
        if !self.text.ends_with("\n\n") && self.text != "\n" {
            self.text.push('\n');
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// The space to break a line at: the least nested one, after a comma or before an operator.
fn fold(line: &str, room: usize) -> Option<usize> {
    let bytes = line.as_bytes();
    let mut nesting = 0;
    let spaces = (1..bytes.len().checked_sub(room + 1).map(|_| room)?).filter_map(|at| {
        nesting += i32::from(b"([".contains(&bytes[at])) - i32::from(b")]".contains(&bytes[at]));
        let rank = match (bytes[at - 1], bytes[at], bytes[at + 1]) {
            (b',' | b';', b' ', _) => 0,
            (_, b' ', b'?' | b':' | b'|' | b'&' | b'^') => 1,
            (_, b' ', b'+' | b'-') if bytes.get(at + 2) == Some(&b' ') => 2,
            (_, b' ', b'*' | b'/') if bytes.get(at + 2) == Some(&b' ') => 3,
            _ => return None,
        };
        Some((at < room / 3, nesting, rank, std::cmp::Reverse(at)))
    });
    spaces.min().map(|(.., at)| at.0)
}
