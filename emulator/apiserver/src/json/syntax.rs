//! Says what is wrong with JSON in the words of Go's `encoding/json`, which are the ones that
//! people search for.
//!
//! It runs only on text that has already failed to parse. It walks the text once, with a stack of
//! open brackets.
//!
//! Upstream: `sigs.k8s.io/json/internal/golang/encoding/json/scanner.go`.

use std::fmt;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SyntaxError {
    #[error("invalid character {found} {place}")]
    Unexpected { found: Character, place: String },
    #[error("unexpected end of JSON input")]
    Truncated,
}

/// A byte, which prints as Go quotes a character.
#[derive(Debug)]
pub(crate) struct Character(u8);

impl fmt::Display for Character {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            byte @ (b'\'' | b'\\') => write!(f, "'\\{}'", char::from(byte)),
            byte @ 7..=13 => write!(f, "'\\{}'", char::from(b"abtnvfr"[usize::from(byte - 7)])),
            byte @ (0..0x20 | 0x7f) => write!(f, "'\\x{byte:02x}'"),
            byte @ (0x80..=0xa0 | 0xad) => write!(f, "'\\u{byte:04x}'"),
            byte => write!(f, "'{}'", char::from(byte)),
        }
    }
}

type Result<T = ()> = std::result::Result<T, SyntaxError>;

/// What is still to be read.
struct Rest<'a>(&'a [u8]);

pub(super) fn check(text: &[u8]) -> Result {
    let mut rest = Rest(text);
    // The closing bracket of each open list and object.
    let mut open = Vec::new();
    loop {
        if open.last() == Some(&b'}') {
            rest.key()?;
        }
        match rest.token()? {
            b'{' if !rest.skip_token(b'}') => open.push(b'}'),
            b'[' if !rest.skip_token(b']') => open.push(b']'),
            first => {
                rest.scalar(first)?;
                if !rest.close(&mut open)? {
                    return rest
                        .token()
                        .map_or(Ok(()), |extra| unexpected(extra, "after top-level value"));
                }
            }
        }
    }
}

fn unexpected<T>(found: u8, place: impl Into<String>) -> Result<T> {
    Err(SyntaxError::Unexpected {
        found: Character(found),
        place: place.into(),
    })
}

impl Rest<'_> {
    fn skip_if(&mut self, fits: impl Fn(&u8) -> bool) -> bool {
        let is_next = self.0.first().is_some_and(fits);
        if is_next {
            self.0 = &self.0[1..];
        }
        is_next
    }

    fn skip_space(&mut self) {
        while self.skip_if(|byte| b" \t\r\n".contains(byte)) {}
    }

    fn token(&mut self) -> Result<u8> {
        self.skip_space();
        self.0
            .split_off_first()
            .copied()
            .ok_or(SyntaxError::Truncated)
    }

    fn skip_token(&mut self, wanted: u8) -> bool {
        self.skip_space();
        self.skip_if(|byte| *byte == wanted)
    }

    /// Within a number, a word or an escape, Go takes the end of the text for a space.
    fn require(&mut self, fits: impl Fn(&u8) -> bool, place: impl Into<String>) -> Result {
        if self.skip_if(fits) {
            Ok(())
        } else {
            unexpected(self.0.first().copied().unwrap_or(b' '), place)
        }
    }

    fn key(&mut self) -> Result {
        match self.token()? {
            b'"' => self.string()?,
            other => return unexpected(other, "looking for beginning of object key string"),
        }
        match self.token()? {
            b':' => Ok(()),
            other => unexpected(other, "after object key"),
        }
    }

    /// Reads the closing brackets after a value. Returns whether a comma announces another.
    fn close(&mut self, open: &mut Vec<u8>) -> Result<bool> {
        while let Some(&bracket) = open.last() {
            match self.token()? {
                b',' => return Ok(true),
                found if found == bracket => drop(open.pop()),
                other if bracket == b']' => return unexpected(other, "after array element"),
                other => return unexpected(other, "after object key:value pair"),
            }
        }
        Ok(false)
    }

    /// The rest of a value that has no members. An empty list or object has been read whole.
    fn scalar(&mut self, first: u8) -> Result {
        match first {
            b'{' | b'[' => Ok(()),
            b'"' => self.string(),
            b'-' | b'0'..=b'9' => self.number(first),
            b't' => self.word("true"),
            b'f' => self.word("false"),
            b'n' => self.word("null"),
            other => unexpected(other, "looking for beginning of value"),
        }
    }

    fn word(&mut self, word: &str) -> Result {
        word.bytes().skip(1).try_for_each(|letter| {
            self.require(
                |byte| *byte == letter,
                format!("in literal {word} (expecting {})", Character(letter)),
            )
        })
    }

    fn string(&mut self) -> Result {
        loop {
            match *self.0.split_off_first().ok_or(SyntaxError::Truncated)? {
                b'"' => return Ok(()),
                b'\\' if self.skip_if(|byte| *byte == b'u') => {
                    for _ in 0..4 {
                        self.require(u8::is_ascii_hexdigit, "in \\u hexadecimal character escape")?;
                    }
                }
                b'\\' => {
                    self.require(|byte| b"\"\\/bfnrt".contains(byte), "in string escape code")?
                }
                control @ ..0x20 => return unexpected(control, "in string literal"),
                _ => {}
            }
        }
    }

    fn digits(&mut self, place: &str) -> Result {
        self.require(u8::is_ascii_digit, place)?;
        while self.skip_if(u8::is_ascii_digit) {}
        Ok(())
    }

    fn number(&mut self, first: u8) -> Result {
        // No digit may follow a leading zero.
        match first {
            b'0' => {}
            b'-' if self.skip_if(|byte| *byte == b'0') => {}
            b'-' => self.digits("in numeric literal")?,
            _ => while self.skip_if(u8::is_ascii_digit) {},
        }
        if self.skip_if(|byte| *byte == b'.') {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.skip_if(|byte| b"eE".contains(byte)) {
            self.skip_if(|byte| b"+-".contains(byte));
            self.digits("in exponent of numeric literal")?;
        }
        Ok(())
    }
}
