//! Turns files, as people and their tools save them, into clean text.

use std::io::{self, Read};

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

/// Decodes UTF-8, UTF-16 or Latin-1. Every line of the result ends in one `\n`, and it has neither
/// a byte-order mark nor the terminator of a C string or a DOS file.
pub(crate) fn text(bytes: &[u8]) -> String {
    let decoded = match utf16_order(bytes) {
        Some(unit) => from_utf16(bytes, unit),
        None => from_utf8_or_latin1(bytes),
    };
    let trimmed = decoded.trim_start_matches('\u{feff}');
    let trimmed = match trimmed.trim_end_matches(['\0', '\u{1a}', '\r', '\n']) {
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

/// How to join two bytes, if the text is UTF-16. Without a byte-order mark, the zero halves of
/// ASCII characters tell: no other text has a zero among its first two bytes.
fn utf16_order(bytes: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match bytes {
        [0xff, 0xfe, ..] | [1..=0xff, 0, _, _, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0xff, _, _, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units = bytes.as_chunks().0.iter().copied().map(unit);
    char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// Takes each byte that is not part of a UTF-8 sequence as Latin-1, since edited files mix the two.
fn from_utf8_or_latin1(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().copied().map(char::from));
    }
    text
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
            b"// \xe9\nint a;\n".to_vec(),
            utf16(CLEAN, u16::to_le_bytes),
            utf16(CLEAN, u16::to_be_bytes),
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
