//! Looks for several texts, one after another, in a stream that it does not keep.

/// Knuth, Morris and Pratt's search, a byte at a time. Each text is sought after the end of the one before.
#[derive(Default)]
pub(super) struct Matcher {
    /// None is empty.
    texts: Vec<Vec<u8>>,
    found: usize,
    /// For each start of the text that is sought, the length of the longest shorter start that it ends with.
    fallbacks: Vec<usize>,
    /// How much of that text the stream ends with.
    length: usize,
}

impl Matcher {
    pub fn new(texts: Vec<Vec<u8>>) -> Self {
        let mut matcher = Self { texts, ..Self::default() };
        matcher.begin_text();
        matcher
    }

    /// How many of the texts have been seen.
    pub fn found(&self) -> usize {
        self.found
    }

    /// Whether there were texts, and all have been seen.
    pub fn is_finished(&self) -> bool {
        self.found > 0 && self.found == self.texts.len()
    }

    pub fn feed(&mut self, byte: u8) {
        let Some(text) = self.texts.get(self.found) else { return };
        self.length = extend(text, &self.fallbacks, self.length, byte);
        if self.length == text.len() {
            self.found += 1;
            self.begin_text();
        }
    }

    fn begin_text(&mut self) {
        let Some(text) = self.texts.get(self.found) else { return };
        self.length = 0;
        self.fallbacks = vec![0];
        for (last, byte) in text[1..].iter().enumerate() {
            self.fallbacks.push(extend(text, &self.fallbacks, self.fallbacks[last], *byte));
        }
    }
}

/// How much of a text is matched after one more byte.
fn extend(text: &[u8], fallbacks: &[usize], mut length: usize, byte: u8) -> usize {
    while length > 0 && text[length] != byte {
        length = fallbacks[length - 1];
    }
    length + usize::from(text[length] == byte)
}

#[cfg(test)]
mod tests {
    use microrig_sim::support::Random;

    use super::Matcher;

    #[test]
    fn it_agrees_with_a_search_of_the_whole_stream() {
        let mut random = Random::new(1);
        for _ in 0..2000 {
            let lengths = [1 + random.below(6), 1 + random.below(6), 40];
            let [first, second, stream] =
                lengths.map(|length| Vec::from_iter((0..length).map(|_| random.below(2) as u8)));
            let end_of = |text: &[u8], from: usize| {
                stream[from..].windows(text.len()).position(|window| window == text).map(|at| from + at + text.len())
            };
            let expected = end_of(&first, 0).and_then(|end| end_of(&second, end));
            let mut matcher = Matcher::new(vec![first, second]);
            let last = stream.iter().position(|byte| {
                matcher.feed(*byte);
                matcher.is_finished()
            });
            assert_eq!(last.map(|last| last + 1), expected);
        }
    }
}
