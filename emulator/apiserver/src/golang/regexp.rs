//! Regular expressions in Go's syntax (`regexp/syntax`, which is RE2's).
//!
//! The `regex` crate matches as Go does, but reads patterns differently: its `\d` and `\b` are
//! Unicode, `--` and `&&` are operators in a class, and a stray brace is an error. So a pattern is
//! read here, by Go's grammar, and written out again in a form that leaves nothing to
//! interpretation: every character is escaped, and every flag is applied to the piece it governs.
//!
//! Upstream: `regexp/syntax/parse.go`.

use std::fmt::Write;

use regex::{Regex, RegexBuilder};

/// The most times that a piece may be repeated, counting the repetitions around it.
const MAX_REPEAT: u32 = 1000;
/// Go allows 1,000 levels, which the `regex` crate does not.
const MAX_NESTING: usize = 100;
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
    "space", "upper", "word", "xdigit",
];

/// Why Go refuses a pattern, with the part that is at fault.
#[derive(Clone, Debug, thiserror::Error)]
#[error("error parsing regexp: {problem}: `{part}`")]
pub(crate) struct Error {
    problem: &'static str,
    part: String,
}

fn error(problem: &'static str, part: &str) -> Error {
    Error {
        problem,
        part: part.to_owned(),
    }
}

/// Whether Go accepts `pattern`. This is much quicker than compiling it.
pub(crate) fn check(pattern: &str) -> Result<(), Error> {
    translate(pattern).map(drop)
}

pub(crate) fn compile(pattern: &str) -> Result<Regex, Error> {
    let compiled = RegexBuilder::new(&translate(pattern)?)
        .size_limit(128 << 20)
        .build();
    compiled.map_err(|_| error("expression too large", pattern))
}

fn translate(pattern: &str) -> Result<String, Error> {
    let mut reader = Reader {
        rest: pattern,
        out: String::new(),
        group: Group::default(),
        outer: Vec::new(),
        last_repeat: None,
    };
    while !reader.rest.is_empty() {
        reader.piece(pattern)?;
    }
    if reader.outer.is_empty() {
        Ok(reader.out)
    } else {
        Err(error("missing closing )", pattern))
    }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multiline: bool,
    dot_matches_newline: bool,
    is_ungreedy: bool,
}

/// The pattern as a whole, or a pair of parentheses.
#[derive(Default)]
struct Group {
    flags: Flags,
    /// How often the innermost part of the last piece is repeated, if there is a piece to repeat.
    last_copies: Option<u32>,
    /// The most that the innermost part of any piece in this group is repeated.
    most_copies: u32,
}

struct Reader<'a> {
    rest: &'a str,
    out: String,
    group: Group,
    outer: Vec<Group>,
    /// The pattern from the start of the repetition operator that was read last, unless something
    /// else has followed.
    last_repeat: Option<&'a str>,
}

/// A character, escaped. Surrogates are in no string, so their neighbour stands in.
fn escaped(code: u32) -> String {
    format!(
        r"\x{{{:x}}}",
        if char::from_u32(code).is_some() {
            code
        } else {
            0xd7ff
        }
    )
}

/// A count without leading zeros.
fn count(digits: &str) -> Option<u32> {
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_number && (digits == "0" || !digits.starts_with('0')))
        .then(|| digits.parse().unwrap_or(u32::MAX))
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    /// Reads `prefix` if it comes next, and says whether it did.
    fn skip(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// What has been read since `start` was the rest of the pattern.
    fn since(&self, start: &'a str) -> &'a str {
        &start[..start.len() - self.rest.len()]
    }

    fn set_copies(&mut self, copies: u32) {
        self.group.last_copies = Some(copies);
        self.group.most_copies = self.group.most_copies.max(copies);
    }

    /// Writes something that can be repeated.
    fn atom(&mut self, text: &str) {
        if self.group.flags.ignores_case {
            _ = write!(self.out, "(?i:{text})");
        } else {
            self.out += text;
        }
        self.set_copies(1);
    }

    fn piece(&mut self, pattern: &str) -> Result<(), Error> {
        let start = self.rest;
        let last_repeat = self.last_repeat.take();
        if let Some(bounds) = self.repetition() {
            return self.repeat(start, last_repeat, bounds);
        }
        if let Some(class) = self.named_class()? {
            self.atom(&format!("[{class}]"));
            return Ok(());
        }
        let flags = self.group.flags;
        match self.next().unwrap_or_default() {
            '(' if self.outer.len() == MAX_NESTING => {
                return Err(error("expression nests too deeply", pattern));
            }
            '(' => self.open(start)?,
            ')' => {
                let outer = self
                    .outer
                    .pop()
                    .ok_or_else(|| error("unexpected )", pattern))?;
                let inner = std::mem::replace(&mut self.group, outer);
                self.out.push(')');
                self.set_copies(inner.most_copies.max(1));
            }
            '|' => {
                self.out.push('|');
                self.group.last_copies = None;
            }
            '^' => self.atom(if flags.is_multiline { "(?m:^)" } else { r"\A" }),
            '$' => self.atom(if flags.is_multiline { "(?m:$)" } else { r"\z" }),
            '.' => self.atom(if flags.dot_matches_newline {
                "(?s:.)"
            } else {
                "."
            }),
            '[' => {
                let class = self.class(start)?;
                self.atom(&class);
            }
            '\\' => self.backslash(start)?,
            literal => self.atom(&escaped(literal.into())),
        }
        Ok(())
    }

    fn backslash(&mut self, start: &'a str) -> Result<(), Error> {
        for (letter, assertion) in [
            ("A", r"\A"),
            ("z", r"\z"),
            ("b", r"(?-u:\b)"),
            ("B", r"(?-u:\B)"),
        ] {
            if self.skip(letter) {
                self.atom(assertion);
                return Ok(());
            }
        }
        if self.skip("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            for literal in quoted.chars() {
                self.atom(&escaped(literal.into()));
            }
        } else {
            let code = self.escape(start)?;
            self.atom(&escaped(code));
        }
        Ok(())
    }

    /// Reads a repetition operator, giving the least and the most times. A brace that starts none
    /// is a literal.
    fn repetition(&mut self) -> Option<(u32, Option<u32>)> {
        for (operator, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.skip(operator) {
                return Some(bounds);
            }
        }
        let (inside, rest) = self.rest.strip_prefix('{')?.split_once('}')?;
        let bounds = match inside.split_once(',') {
            None => (count(inside)?, count(inside)),
            Some((least, "")) => (count(least)?, None),
            Some((least, most)) => (count(least)?, Some(count(most)?)),
        };
        self.rest = rest;
        Some(bounds)
    }

    fn repeat(
        &mut self,
        start: &'a str,
        previous: Option<&'a str>,
        bounds: (u32, Option<u32>),
    ) -> Result<(), Error> {
        let (least, most) = bounds;
        let times = most.unwrap_or(least.max(1));
        if times > MAX_REPEAT || least > times {
            return Err(error("invalid repeat count", self.since(start)));
        }
        let is_lazy = self.skip("?") != self.group.flags.is_ungreedy;
        if let Some(previous) = previous {
            return Err(error(
                "invalid nested repetition operator",
                self.since(previous),
            ));
        }
        let Some(copies) = self.group.last_copies else {
            return Err(error(
                "missing argument to repetition operator",
                self.since(start),
            ));
        };
        if copies * times > MAX_REPEAT {
            return Err(error("invalid repeat count", self.since(start)));
        }
        self.set_copies(copies * times);
        let most = most.map(|most| most.to_string()).unwrap_or_default();
        _ = write!(
            self.out,
            "{{{least},{most}}}{}",
            if is_lazy { "?" } else { "" }
        );
        self.last_repeat = Some(start);
        Ok(())
    }

    /// Reads what follows a `(`: nothing special, a name, or flags. Flags may also stand alone, and
    /// open no group.
    fn open(&mut self, start: &'a str) -> Result<(), Error> {
        let mut flags = self.group.flags;
        if self.skip("?P<") || self.skip("?<") {
            let (name, rest) = self
                .rest
                .split_once('>')
                .ok_or_else(|| error("invalid named capture", start))?;
            self.rest = rest;
            if name.is_empty()
                || !name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            {
                return Err(error("invalid named capture", self.since(start)));
            }
        } else if self.skip("?") {
            let mut turns_on = true;
            loop {
                let follows_minus = self.since(start).ends_with('-');
                match self.next() {
                    Some('i') => flags.ignores_case = turns_on,
                    Some('m') => flags.is_multiline = turns_on,
                    Some('s') => flags.dot_matches_newline = turns_on,
                    Some('U') => flags.is_ungreedy = turns_on,
                    Some('-') if turns_on => turns_on = false,
                    Some(':') if !follows_minus => break,
                    Some(')') if !follows_minus => {
                        self.group.flags = flags;
                        return Ok(());
                    }
                    _ => {
                        return Err(error(
                            "invalid or unsupported Perl syntax",
                            self.since(start),
                        ));
                    }
                }
            }
        }
        self.outer.push(std::mem::replace(
            &mut self.group,
            Group {
                flags,
                ..Group::default()
            },
        ));
        self.out += "(?:";
        Ok(())
    }

    /// Reads the character that follows a backslash, which is at `start`.
    fn escape(&mut self, start: &'a str) -> Result<u32, Error> {
        let first = self
            .next()
            .ok_or_else(|| error("trailing backslash at end of expression", ""))?;
        let octal_digits = self
            .rest
            .bytes()
            .take(2)
            .take_while(|byte| matches!(byte, b'0'..=b'7'))
            .count();
        let code = match first {
            // A lone digit other than 0 would be a back reference.
            '0'..='7' if first == '0' || octal_digits > 0 => {
                self.rest = &self.rest[octal_digits..];
                u32::from_str_radix(&self.since(start)[1..], 8).ok()
            }
            'x' => self.hexadecimal(),
            'a' => Some(7),
            't' => Some(9),
            'n' => Some(10),
            'v' => Some(11),
            'f' => Some(12),
            'r' => Some(13),
            _ => (first.is_ascii() && !first.is_ascii_alphanumeric()).then_some(first.into()),
        };
        code.ok_or_else(|| error("invalid escape sequence", self.since(start)))
    }

    /// Two digits, or any number of them in braces.
    fn hexadecimal(&mut self) -> Option<u32> {
        if !self.skip("{") {
            let high = self.next()?;
            let low = self.next()?;
            return Some(high.to_digit(16)? * 16 + low.to_digit(16)?);
        }
        let mut code = None;
        while !self.skip("}") {
            let digit = self.next()?.to_digit(16)?;
            let longer = code.unwrap_or(0) * 16 + digit;
            if longer > char::MAX.into() {
                return None;
            }
            code = Some(longer);
        }
        code
    }

    /// Reads a class such as `\d` or `\p{Greek}`, if one comes next.
    fn named_class(&mut self) -> Result<Option<String>, Error> {
        let start = self.rest;
        for (letter, members) in [('d', "0-9"), ('s', r"\t\n\f\r "), ('w', "0-9A-Za-z_")] {
            let Some(rest) = start.strip_prefix('\\') else {
                return Ok(None);
            };
            if rest.starts_with([letter, letter.to_ascii_uppercase()]) {
                self.rest = &rest[1..];
                return Ok(Some(format!(
                    "[{}{members}]",
                    if rest.starts_with(letter) { "" } else { "^" }
                )));
            }
        }
        if !self.skip(r"\p") && !self.skip(r"\P") {
            return Ok(None);
        }
        let name = if self.skip("{") {
            let (name, rest) = self
                .rest
                .split_once('}')
                .ok_or_else(|| error("invalid character class range", start))?;
            self.rest = rest;
            name
        } else {
            self.next();
            &self.since(start)[2..]
        };
        let is_negated = start.starts_with(r"\P") != name.starts_with('^');
        let name = name.strip_prefix('^').unwrap_or(name);
        // Go knows the general categories and the scripts, and none of Unicode's other properties.
        let letter = if is_negated { 'P' } else { 'p' };
        let mut classes = ["General_Category", "Script"]
            .into_iter()
            .map(|kind| format!(r"\{letter}{{{kind}={name}}}"));
        let class = classes.find(|class| Regex::new(class).is_ok());
        class
            .map(Some)
            .ok_or_else(|| error("invalid character class range", self.since(start)))
    }

    /// Reads a class such as `[:alpha:]`, if one comes next.
    fn posix_class(&mut self) -> Result<Option<String>, Error> {
        let start = self.rest;
        let Some((name, rest)) = start
            .strip_prefix("[:")
            .and_then(|rest| rest.split_once(":]"))
        else {
            return Ok(None);
        };
        self.rest = rest;
        if POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            Ok(Some(self.since(start).to_owned()))
        } else {
            Err(error("invalid character class range", self.since(start)))
        }
    }

    /// Reads the rest of the class whose bracket is at `start`.
    fn class(&mut self, start: &'a str) -> Result<String, Error> {
        let negation = if self.skip("^") { "^" } else { "" };
        let mut members = String::new();
        // A closing bracket that comes first is a member, and does not end the class.
        while members.is_empty() || !self.skip("]") {
            if let Some(class) = self.posix_class()? {
                members += &class;
            } else if let Some(class) = self.named_class()? {
                members += &class;
            } else {
                let range = self.rest;
                let low = self.class_member(start)?;
                let is_range =
                    self.rest.len() > 1 && !self.rest.starts_with("-]") && self.skip("-");
                let high = if is_range {
                    self.class_member(start)?
                } else {
                    low
                };
                if high < low {
                    return Err(error("invalid character class range", self.since(range)));
                }
                _ = write!(members, "{}-{}", escaped(low), escaped(high));
            }
        }
        Ok(format!("[{negation}{members}]"))
    }

    fn class_member(&mut self, class: &str) -> Result<u32, Error> {
        let start = self.rest;
        match self.next() {
            None => Err(error("missing closing ]", class)),
            Some('\\') => self.escape(start),
            Some(member) => Ok(member.into()),
        }
    }
}
