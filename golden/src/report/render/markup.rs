//! HTML and XML in which only a literal of ours can be a tag. Whatever else goes into a template is escaped.

use std::fmt::{self, Display};

use microrig_runtime::text::{one_line, printable};

/// Text that is fit to be part of a page.
#[derive(Default)]
pub(super) struct Markup(String);

/// As `format!`, but it escapes all that is not itself [`Markup`]. `concat!` stops the template from naming variables.
macro_rules! markup {
    ($template:expr $(, $piece:expr)* $(,)?) => {{
        #[allow(unused_imports, reason = "some templates have no pieces")]
        use $crate::report::render::markup::Piece;
        $crate::report::render::markup::Markup::trusted(format!(concat!($template) $(, ($piece).piece())*))
    }};
}
pub(super) use markup;

impl Markup {
    pub fn trusted(text: String) -> Self {
        Self(text)
    }

    /// Text that keeps its lines.
    pub fn lines(text: &str) -> Self {
        Self::escaped(&printable(text))
    }

    fn escaped(text: &str) -> Self {
        let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;")];
        Self(entities.into_iter().fold(text.into(), |text, (letter, entity)| text.replace(letter, entity)))
    }

    /// Shadows [`Piece::piece`], so that markup is not escaped twice.
    pub fn piece(&self) -> &str {
        &self.0
    }

    pub fn finish(self) -> String {
        self.0
    }
}

impl FromIterator<Markup> for Markup {
    fn from_iter<T: IntoIterator<Item = Markup>>(parts: T) -> Self {
        Self(parts.into_iter().map(Self::finish).collect())
    }
}

/// A value as one line of text, in an element or in an attribute between double quotes.
pub(super) trait Piece: Display {
    fn piece(&self) -> String {
        Markup::escaped(&one_line(&self.to_string())).0
    }
}

impl<T: Display + ?Sized> Piece for T {}

/// A length in a style, as a share of its whole.
pub(super) struct Length(pub u64, pub u64);

impl Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}%", super::percent(self.0, self.1).min(100.0))
    }
}
