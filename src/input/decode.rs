//! Turns files, as people and their tools save them, into clean text.

use std::io::{self, Read};

use kerneline_ir::{Diagnostic, Sources};

/// The size of the largest input file.
const MAX_BYTES: usize = 64 << 20;

/// Reads a stream to its end, unless it is too long to be a shader.
pub(crate) fn read_limited(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    check_size(&bytes)?;
    Ok(bytes)
}

/// Refuses what is too long to be a shader.
pub(crate) fn check_size(bytes: &[u8]) -> io::Result<()> {
    if bytes.len() > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(())
}

/// Decodes UTF-8, or what a byte-order mark says. Other bytes become U+FFFD, which the readers take
/// only in comments. Every line of the result ends in one `\n`, and it has no terminator of a C
/// string or a DOS file.
pub(crate) fn text(bytes: &[u8]) -> String {
    let (decoded, ..) = encoding_rs::UTF_8.decode(bytes);
    let trimmed = match decoded.trim_end_matches(['\0', '\u{1a}', '\r', '\n']) {
        "" => return String::new(),
        trimmed => trimmed,
    };
    // A file that has been through two conversions to CRLF ends its lines in CR CR LF.
    let mut text = if trimmed.contains('\r') {
        trimmed.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
    } else {
        trimmed.to_owned()
    };
    text.push('\n');
    text
}

/// Names the cause of an error that comes from a file in another encoding.
pub(crate) fn explain(error: Diagnostic, sources: &Sources) -> Diagnostic {
    let Some(file) = sources.files().get(error.span.file as usize) else { return error };
    let (start, end) = (error.span.start as usize, error.span.end as usize);
    // Such a byte may also cut a word short, and so lie right behind the place.
    let next = file.text.get(end..).and_then(|rest| rest.chars().next());
    let mut place = file.text.get(start..end).unwrap_or("").chars().chain(next);
    match place.any(|c| matches!(c, '\0' | char::REPLACEMENT_CHARACTER)) {
        true => error.help("this is not UTF-8 text: save the file as UTF-8"),
        false => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "// é\nint a;\n";

    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_clean_text() {
        let saved = [
            CLEAN.into(),
            "// é\r\nint a;\r\n".into(),
            "// é\r\r\nint a;\r\r\n".into(),
            "// é\rint a;\r".into(),
            "\u{feff}// é\nint a;".into(),
            "// é\nint a;\n\0".into(),
            "// é\r\nint a;\r\n\u{1a}".into(),
            utf16("\u{feff}// é\r\nint a;\r\n\0", u16::to_le_bytes),
            utf16("\u{feff}// é\r\nint a;\r\n", u16::to_be_bytes),
        ];
        for bytes in saved {
            assert_eq!(text(&bytes), CLEAN, "{bytes:?}");
        }
    }

    #[test]
    fn an_endless_stream_is_refused() {
        let error = read_limited(io::repeat(b' ')).unwrap_err();
        assert_eq!(error.to_string(), "it is larger than 64 MiB");
    }
}
