//! Takes accidental echoes of secrets out of what a tool says.
//!
//! Encoders disagree about which characters to escape, so the output is unescaped and searched, layer by layer,
//! rather than searched for guessed escapings. `memmem` borrows its needle, which leaves no copy that is not wiped.

use std::{iter, ops::Range, str};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use memchr::memmem;
use zeroize::Zeroizing;

const MARK: &[u8] = b"[secret]";
/// A shorter run of base64 turns up by chance and tells next to nothing.
const SHORTEST_BASE64: usize = 4;
/// A shorter piece of a URL is an ordinary word, such as `webhooks`.
const SHORTEST_URL_PIECE: usize = 12;
/// Outermost first. JSON comes twice because services quote a JSON request inside a JSON answer.
const LAYERS: [Layer; 4] = [json_escape, json_escape, percent_escape, white_space];
/// An MCP result wraps all that in JSON once more.
const WRAPPED: [Layer; 5] = [json_escape, json_escape, json_escape, percent_escape, white_space];

pub struct Scrubber {
    needles: Vec<Zeroizing<String>>,
}

impl Scrubber {
    pub fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> Self {
        let mut needles = Vec::new();
        // Headers and shells trim a value, so the trimmed form is the one to look for.
        for secret in secrets.map(str::trim).flat_map(with_url_parts) {
            let plain = [
                secret.to_owned(),
                secret.replace(' ', "+"),
                const_hex::encode(secret),
                const_hex::encode_upper(secret),
            ];
            needles.extend(plain.map(Zeroizing::new));
            needles.extend(base64_forms(secret));
        }
        needles.sort_by(|a, b| a.as_str().cmp(b));
        needles.dedup();
        Self { needles }
    }

    pub fn scrub(&self, text: Vec<u8>) -> Vec<u8> {
        if self.needles.is_empty() || text.is_empty() {
            return text;
        }
        let mut echoes = self.find(&text, &LAYERS);
        echoes.sort_by_key(|echo| echo.start);
        let mut clean = Vec::with_capacity(text.len());
        let mut done = 0;
        for echo in echoes {
            if let Some(between) = text.get(done..echo.start) {
                clean.extend_from_slice(between);
                clean.extend_from_slice(MARK);
            }
            done = done.max(echo.end);
        }
        clean.extend_from_slice(text.get(done..).unwrap_or_default());
        clean
    }

    /// Leaves valid JSON valid: only whole characters of a string, and whole numbers, give way to the mark.
    pub fn scrub_json(&self, text: Vec<u8>) -> Vec<u8> {
        let mut echoes = if self.needles.is_empty() { Vec::new() } else { self.find(&text, &WRAPPED) };
        if echoes.is_empty() {
            return text;
        }
        echoes.sort_by_key(|echo| echo.start);
        let (mut echoes, mut clean) = (echoes.into_iter().peekable(), Vec::with_capacity(text.len()));
        let (mut at, mut hidden_until, mut in_string, mut marked) = (0, 0, false, false);
        while let Some(rest @ [first, ..]) = text.get(at..) {
            let bare = rest.iter().take_while(|byte| !in_string && !b"\"{}[],: \t\r\n".contains(byte)).count();
            let width = match rest {
                [b'\\', b'u', ..] => 6,
                [b'\\', ..] => 2,
                _ => bare.max(1),
            };
            while let Some(echo) = echoes.next_if(|echo| echo.start < at + width) {
                hidden_until = hidden_until.max(echo.end);
            }
            let is_hidden = at < hidden_until && (bare > 0 || in_string && *first != b'"');
            match is_hidden {
                true if bare > 0 => clean.extend([b"\"", MARK, b"\""].concat()),
                true if marked => {}
                true => clean.extend_from_slice(MARK),
                false => clean.extend(rest.iter().take(width)),
            }
            (at, marked, in_string) = (at + width, is_hidden, in_string != (*first == b'"'));
        }
        clean
    }

    fn find(&self, text: &[u8], mut layers: &[Layer]) -> Vec<Range<usize>> {
        let mut echoes = Vec::new();
        for needle in &self.needles {
            echoes.extend(memmem::find_iter(text, needle.as_bytes()).map(|at| at..at + needle.len()));
        }
        while let Some(&layer) = layers.split_off_first() {
            let mut inner = Vec::with_capacity(text.len());
            peel(text, layer, |byte, _| inner.push(byte));
            if inner.len() == text.len() {
                continue;
            }
            let found = self.find(&inner, layers);
            if !found.is_empty() {
                // Output is far below 4 GiB, and the narrow type halves this table.
                let mut sources: Vec<Range<u32>> = Vec::with_capacity(inner.len());
                peel(text, layer, |_, source| sources.push(source.start as u32..source.end as u32));
                echoes.extend(found.into_iter().filter_map(|echo| {
                    Some(sources.get(echo.start)?.start as usize..sources.get(echo.end - 1)?.end as usize)
                }));
            }
            break;
        }
        echoes
    }
}

/// A secret URL, such as a webhook's or a database's, is often echoed in pieces: a 404 page quotes only the path.
fn with_url_parts(secret: &str) -> impl Iterator<Item = &str> {
    let after_scheme = secret.split_once("://").map_or("", |(_, rest)| rest);
    let (authority, target) = after_scheme.split_once(['/', '?']).unwrap_or((after_scheme, ""));
    let user = authority.rsplit_once('@').map_or("", |(user, _)| user);
    let password = user.split_once(':').map_or(user, |(_, password)| password);
    let pieces = target.split(['/', '?', '&', '=', '#']).filter(|piece| piece.len() >= SHORTEST_URL_PIECE);
    [secret, password].into_iter().filter(|part| !part.is_empty()).chain(pieces)
}

/// Reads an escape at the start of the text: how long it is, and what it stands for.
type Layer = fn(&[u8]) -> Option<(usize, Meaning)>;

enum Meaning {
    Byte(u8),
    Letter(char),
    Nothing,
}

/// Gives each byte of the unescaped text, with the range that it came from.
fn peel(text: &[u8], layer: Layer, mut emit: impl FnMut(u8, Range<usize>)) {
    let mut at = 0;
    while let Some(rest @ [first, ..]) = text.get(at..) {
        let (width, meaning) = layer(rest).unwrap_or((1, Meaning::Byte(*first)));
        match meaning {
            Meaning::Byte(byte) => emit(byte, at..at + width),
            Meaning::Letter(letter) => {
                letter.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| emit(byte, at..at + width))
            }
            Meaning::Nothing => {}
        }
        at += width;
    }
}

fn json_escape(text: &[u8]) -> Option<(usize, Meaning)> {
    let byte = match text.strip_prefix(b"\\")?.first()? {
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        same @ (b'"' | b'\\' | b'/') => *same,
        _ => {
            let unit = |at: usize| hex_number(text.get(at..at + 6)?.strip_prefix(b"\\u")?);
            let letter = char::decode_utf16(iter::once(unit(0)?).chain(unit(6))).next()?.ok()?;
            return Some((6 * letter.len_utf16(), Meaning::Letter(letter)));
        }
    };
    Some((2, Meaning::Byte(byte)))
}

fn percent_escape(text: &[u8]) -> Option<(usize, Meaning)> {
    let byte = hex_number(text.strip_prefix(b"%")?.get(..2)?)?.try_into().ok()?;
    Some((3, Meaning::Byte(byte)))
}

/// `base64` wraps its lines, and `od` spaces its bytes.
fn white_space(text: &[u8]) -> Option<(usize, Meaning)> {
    text.first()?.is_ascii_whitespace().then_some((1, Meaning::Nothing))
}

fn hex_number(digits: &[u8]) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// For each alignment and alphabet, the characters that depend on the secret alone and not on its neighbours.
fn base64_forms(secret: &str) -> Vec<Zeroizing<String>> {
    let mut forms = Vec::new();
    for shift in 0..3_usize {
        let shifted = Zeroizing::new([&vec![0; shift], secret.as_bytes()].concat());
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            let encoded = Zeroizing::new(engine.encode(&*shifted));
            let own = encoded.get((shift * 8).div_ceil(6)..shifted.len() * 8 / 6);
            forms.extend(own.filter(|own| own.len() >= SHORTEST_BASE64).map(|own| Zeroizing::new(own.to_owned())));
        }
    }
    forms
}
