//! What a user's file really holds. Every reader in every crate asks here, so that a wrong file gets
//! the same answer whichever argument it was given as.

use super::decode_text;

/// A kind of file that its first bytes give away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`name` describes each")]
pub enum FileKind {
    Empty,
    LfsPointer,
    WebPage,
    Zip,
    Gzip,
    OtherArchive,
    Hdf5,
    Keras,
    SavedModel,
    PyTorch,
    Pickle,
    Safetensors,
    Tflite,
    Code,
    Npy,
    Npz,
    Png,
    Jpeg,
    OtherImage,
    Sound,
    Spreadsheet,
}

fn holds(bytes: &[u8], word: &[u8]) -> bool {
    bytes.windows(word.len()).any(|window| window == word)
}

impl FileKind {
    /// The kind of a file, if it is one of these.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let head = &bytes[..bytes.len().min(1024)];
        Some(match bytes {
            [] => Self::Empty,
            [_, _, _, _, b'T', b'F', b'L', b'3', ..] => Self::Tflite,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::of_zip(bytes),
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', ..]
            | [0x28, 0xb5, 0x2f, 0xfd, ..]
            | [b'7', b'z', 0xbc, 0xaf, ..]
            | [b'R', b'a', b'r', b'!', 0x1a, ..]
            | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Self::OtherArchive,
            [0x89, b'H', b'D', b'F', ..] => Self::Hdf5,
            // Schema version 1, then the first graph. An ONNX model's version is above 1.
            [8, 1, 0x12, ..] if holds(head, b"serve") || holds(head, b"dtype") => Self::SavedModel,
            [0x80, 2, 0x8a, 0x0a, 0x6c, 0xfc, ..] => Self::PyTorch,
            [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => Self::Safetensors,
            [0x80, 2..=5, .., b'.'] => Self::Pickle,
            [0x7f, b'E', b'L', b'F', ..] | [b'!', b'<', b'a', b'r', b'c', b'h', b'>', ..] => Self::Code,
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Npy,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => Self::Sound,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..]
            | [b'G', b'I', b'F', b'8', _, b'a', ..]
            | [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..]
            | [b'I', b'I', b'*', 0, ..]
            | [b'M', b'M', 0, b'*', ..]
            | [_, _, _, _, b'f', b't', b'y', b'p', b'h' | b'a', b'e' | b'v', b'i', ..] => Self::OtherImage,
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::Spreadsheet,
            _ if head.get(257..263).is_some_and(|mark| mark == b"ustar\0" || mark == b"ustar ") => Self::OtherArchive,
            _ => return Self::of_text(head, bytes.len()),
        })
    }

    /// A zip file's first member is named at its start, and all of them at its end.
    fn of_zip(bytes: &[u8]) -> Self {
        let ends = [&bytes[..bytes.len().min(256)], &bytes[bytes.len().saturating_sub(1 << 16)..]];
        let marks: [(&[u8], Self); 6] = [
            (b"data.pkl", Self::PyTorch),
            (b"/archive_format", Self::PyTorch),
            (b"model.weights.h5", Self::Keras),
            (b"xl/workbook", Self::Spreadsheet),
            (b"opendocument.spreadsheet", Self::Spreadsheet),
            (b".npy", Self::Npz),
        ];
        let found = marks.into_iter().find(|(mark, _)| ends.iter().any(|end| holds(end, mark)));
        found.map_or(Self::Zip, |(_, kind)| kind)
    }

    fn of_text(head: &[u8], length: usize) -> Option<Self> {
        let text = decode_text(head)?.trim_start().to_ascii_lowercase();
        let tags = ["<!doctype", "<html", "<head", "<body", "<?xml", "<!--", "<meta", "<script", "<title", "<div"];
        if text.starts_with("version https://git-lfs") {
            Some(Self::LfsPointer)
        } else if tags.iter().any(|tag| text.starts_with(tag)) {
            Some(Self::WebPage)
        } else {
            (text.is_empty() && length == head.len()).then_some(Self::Empty)
        }
    }

    /// What to call it after "this is".
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "an empty file",
            Self::LfsPointer => "a Git LFS pointer",
            Self::WebPage => "a saved web page",
            Self::Zip => "a zip archive",
            Self::Gzip => "a gzip file",
            Self::OtherArchive => "an archive or a compressed file",
            Self::Hdf5 => "a Keras or other HDF5 file",
            Self::Keras => "a Keras file",
            Self::SavedModel => "a TensorFlow SavedModel",
            Self::PyTorch => "a PyTorch file",
            Self::Pickle => "a Python pickle",
            Self::Safetensors => "a safetensors file",
            Self::Tflite => "a TFLite model",
            Self::Code => "compiled code",
            Self::Npy => "a NumPy tensor",
            Self::Npz => "a NumPy archive",
            Self::Png => "a PNG image",
            Self::Jpeg => "a JPEG image",
            Self::OtherImage => "a BMP, GIF, HEIF, TIFF or WebP image",
            Self::Sound => "a WAV recording",
            Self::Spreadsheet => "a spreadsheet",
        }
    }

    /// The cause and the remedy when this is given in place of `wanted`, such as "a model". A bad download or an
    /// archive has a remedy of its own; any other kind gets `remedy`.
    pub fn refusal(self, wanted: &str, remedy: &str) -> String {
        let remedy = match self {
            Self::Empty => return "the file is empty; make or download it again".into(),
            Self::LfsPointer => "run `git lfs pull` in its repository",
            Self::WebPage => "download the raw file, not the page that shows it",
            Self::Zip => "unpack it with `unzip`, and give the file inside",
            Self::Gzip => "unpack it with `gunzip` or `tar xf`, and give the file inside",
            Self::OtherArchive => "unpack it, and give the file inside",
            _ => remedy,
        };
        format!("this is {}, not {wanted}; {remedy}", self.name())
    }
}
