//! The one form that every format's records take on their way into columns: a flat list of tokens
//! whose text stays where the parser found it.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use landfall_base::variant::{METADATA, VALUE};

use super::Scalar;

/// The index of a record's outermost token.
pub const ROOT: usize = 0;

/// What a token is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Null,
    /// A JSON number, with its digits as written.
    Number,
    /// A JSON string.
    Text,
    /// Text whose type only its content can tell: a CSV cell, XML text, a folder's name.
    Cell,
    /// A value whose format states its type, in its plain spelling.
    Typed(Scalar),
    Object,
    /// An object whose keys are data of this type.
    Map(Scalar),
    Array,
}

impl Kind {
    #[inline]
    pub fn is_container(self) -> bool {
        matches!(self, Self::Object | Self::Map(_) | Self::Array)
    }
}

/// Where a token came from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Field,
    /// From a `key=value` folder. It wins over a field of the same name.
    Folder,
    /// A cell beyond the header. It is always rescued.
    Extra,
    /// From the text of a `parseJson` column. It is typed as JSON is, whatever the file's format.
    Parsed,
    /// Shaping has ruled that it is rescued. Inference ignores it.
    Refused(Refusal),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Refusal {
    NotJson,
    /// It may have held a dropped field, and is now only a placeholder.
    Withheld,
    /// Another name of its column has the value that fills it.
    OtherName,
}

/// A range of the parser's own buffer or, with the top bit set, of the tape's.
#[derive(Debug, Clone, Copy, Default)]
pub struct Span {
    start: u32,
    end: u32,
}

/// The bit of a span's `start` that says that the text is in the tape's buffer.
const OWNED: u32 = 1 << 31;

impl Span {
    #[inline]
    pub fn of_source(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }
}

/// One value. A container's descendants follow it on the tape, in the order of the source.
#[derive(Debug, Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    pub role: Role,
    pub key: Span,
    pub text: Span,
    /// The index after this token's last descendant.
    pub end: u32,
}

/// How a format's records are to be taken.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Style {
    /// Types are inferred only if `inferColumnTypes` is set.
    #[default]
    Untyped,
    /// One element stands for a list of one, and bare text for an element without attributes.
    Xml,
    /// The file states its types, and they always hold.
    SelfDescribing,
}

/// The name of an XML element's own text.
pub const XML_TEXT: &str = "_VALUE";

/// One record's tokens. A reader clears it and uses it again for each record.
#[derive(Default)]
pub struct Tape {
    pub tokens: Vec<Token>,
    pub style: Style,
    /// Text that is not in the parser's buffer as it stands, such as a string with escapes.
    owned: Vec<u8>,
    /// How much of `owned` outlasts `clear`.
    kept: usize,
}

impl Tape {
    pub fn new(style: Style) -> Self {
        Self {
            style,
            ..Self::default()
        }
    }

    pub fn clear(&mut self) {
        self.tokens.clear();
        self.owned.truncate(self.kept);
    }

    /// Makes the text stored so far outlast `clear`, as a header's names must.
    pub fn keep(&mut self) {
        self.kept = self.owned.len();
    }

    /// Copies text into the tape's own buffer.
    pub fn store(&mut self, text: &[u8]) -> Span {
        let start = self.owned.len() as u32;
        self.owned.extend_from_slice(text);
        Span {
            start: start | OWNED,
            end: self.owned.len() as u32,
        }
    }

    /// Adds to `span`, which is the text that was stored last, and gives the whole.
    #[inline]
    pub fn append(&mut self, span: Span, text: &[u8]) -> Span {
        self.owned.extend_from_slice(text);
        Span {
            start: span.start,
            end: self.owned.len() as u32,
        }
    }

    /// The memory that the tape takes.
    pub fn bytes_in_use(&self) -> usize {
        self.owned.len() + size_of_val(&self.tokens[..])
    }

    /// The bytes that the current record has stored.
    pub fn stored(&self) -> usize {
        self.owned.len() - self.kept
    }

    /// Adds a token and gives its index. A container must be closed after its children.
    #[inline]
    pub fn push(&mut self, kind: Kind, key: Span, text: Span) -> usize {
        let index = self.tokens.len();
        self.tokens.push(Token {
            kind,
            role: Role::Field,
            key,
            text,
            end: index as u32 + 1,
        });
        index
    }

    /// Adds a token whose text is not in the parser's buffer.
    pub fn push_copy(&mut self, kind: Kind, key: Span, text: &[u8]) -> usize {
        let text = self.store(text);
        self.push(kind, key, text)
    }

    /// Adds a value of another tape, with all of its descendants and their text.
    pub fn push_subtree(&mut self, key: Span, from: Record, root: usize) {
        let first = self.tokens.len();
        for index in from.subtree(root) {
            let token = from.token(index);
            let copy = Token {
                key: if index == root {
                    key
                } else {
                    self.store(from.key(index))
                },
                text: self.store(from.text(index)),
                end: (token.end as usize - root + first) as u32,
                ..*token
            };
            self.tokens.push(copy);
        }
    }

    /// Adds a token without text: a container, or a null.
    #[inline]
    pub fn open(&mut self, kind: Kind, key: Span) -> usize {
        self.push(kind, key, Span::default())
    }

    /// Makes all tokens after `container` its descendants.
    #[inline]
    pub fn close(&mut self, container: usize) {
        self.tokens[container].end = self.tokens.len() as u32;
    }
}

/// For each of a record's tokens, the index of its container. Few records need it, so no token holds it.
pub struct Parents(Vec<usize>);

/// A tape whose first token is an object, with the buffer that it points into.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub tape: &'a Tape,
    pub source: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record of a tape that holds all of its own text.
    pub fn without_source(tape: &'a Tape) -> Self {
        Self { tape, source: &[] }
    }

    #[inline]
    pub fn token(&self, index: usize) -> &'a Token {
        &self.tape.tokens[index]
    }

    #[inline]
    pub fn kind(&self, index: usize) -> Kind {
        self.token(index).kind
    }

    #[inline]
    pub fn style(&self, index: usize) -> Style {
        match self.token(index).role {
            Role::Parsed => Style::Untyped,
            _ => self.tape.style,
        }
    }

    #[inline]
    pub fn bytes(&self, span: Span) -> &'a [u8] {
        &self.buffer_of(span)[(span.start & !OWNED) as usize..span.end as usize]
    }

    /// A span's bytes and all that follow them, for code that looks at many at once.
    #[inline]
    pub fn bytes_onwards(&self, span: Span) -> &'a [u8] {
        &self.buffer_of(span)[(span.start & !OWNED) as usize..]
    }

    #[inline]
    fn buffer_of(&self, span: Span) -> &'a [u8] {
        if span.start & OWNED == 0 {
            self.source
        } else {
            &self.tape.owned
        }
    }

    #[inline]
    pub fn key(&self, index: usize) -> &'a [u8] {
        self.bytes(self.token(index).key)
    }

    #[inline]
    pub fn text(&self, index: usize) -> &'a [u8] {
        self.bytes(self.token(index).text)
    }

    /// The indexes of a token and all of its descendants.
    #[inline]
    pub fn subtree(&self, index: usize) -> Range<usize> {
        index..self.token(index).end as usize
    }

    /// The indexes of a container's own members or items.
    #[inline]
    pub fn children(&self, index: usize) -> impl Iterator<Item = usize> + use<'a> {
        let tokens = &self.tape.tokens;
        let end = tokens[index].end as usize;
        let mut next = index + 1;
        std::iter::from_fn(move || {
            if next >= end {
                return None;
            }
            let child = next;
            next = tokens[child].end as usize;
            Some(child)
        })
    }

    /// The container that each token is in.
    pub fn parents(&self) -> Parents {
        let mut parents = vec![ROOT; self.tape.tokens.len()];
        for container in 0..parents.len() {
            for child in self.children(container) {
                parents[child] = container;
            }
        }
        Parents(parents)
    }

    /// The keys that lead from the root to a token. A list's items have none.
    pub fn keys_to(&self, mut token: usize, parents: &Parents) -> Vec<&'a [u8]> {
        let mut keys = Vec::new();
        while token != ROOT {
            if !self.key(token).is_empty() {
                keys.push(self.key(token));
            }
            token = parents.0[token];
        }
        keys.reverse();
        keys
    }

    /// Whether there is nothing here but nulls, blank cells and containers of those.
    pub fn is_hollow(&self, index: usize) -> bool {
        self.subtree(index).all(|token| match self.kind(token) {
            Kind::Null | Kind::Object | Kind::Map(_) | Kind::Array => true,
            Kind::Cell => self.text(token).trim_ascii().is_empty(),
            Kind::Number | Kind::Text | Kind::Typed(_) => false,
        })
    }

    /// A Parquet file's own variant reads as a struct of bytes, which must not pass for its content.
    pub fn is_encoded_variant(&self, object: usize) -> bool {
        let has = |name: &str, kind: fn(Kind) -> bool| {
            let mut members = self.children(object);
            members.any(|member| self.key(member) == name.as_bytes() && kind(self.kind(member)))
        };
        let is_binary = |kind| kind == Kind::Typed(Scalar::Binary);
        has(METADATA, is_binary) && (has(VALUE, is_binary) || has("typed_value", |_| true))
    }

    /// Writes a value as compact JSON. Numbers keep their digits, and bytes become base64.
    pub fn write_json(&self, index: usize, out: &mut Vec<u8>) {
        let text = self.text(index);
        // JSON has no NaN or Infinity, so those are written as strings.
        let is_finite = text.last().is_some_and(u8::is_ascii_digit);
        match self.kind(index) {
            Kind::Null => out.extend_from_slice(b"null"),
            Kind::Typed(Scalar::Boolean) => out.extend_from_slice(text),
            Kind::Number if is_finite => out.extend_from_slice(text),
            Kind::Typed(scalar) if scalar.is_number() && is_finite => out.extend_from_slice(text),
            Kind::Typed(Scalar::Binary) => {
                write_string(BASE64_STANDARD.encode(text).as_bytes(), out);
            }
            Kind::Object | Kind::Map(_) => self.write_json_object(index, out),
            Kind::Array => self.write_json_array(index, out),
            _ => write_string(text, out),
        }
    }

    fn write_json_object(&self, object: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        for (position, member) in self.children(object).enumerate() {
            if position > 0 {
                out.push(b',');
            }
            write_string(self.key(member), out);
            out.push(b':');
            self.write_json(member, out);
        }
        out.push(b'}');
    }

    fn write_json_array(&self, array: usize, out: &mut Vec<u8>) {
        out.push(b'[');
        for (position, item) in self.children(array).enumerate() {
            if position > 0 {
                out.push(b',');
            }
            self.write_json(item, out);
        }
        out.push(b']');
    }
}

/// Writes text as a JSON string.
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    // Parsers have checked that the text is UTF-8, and a Vec takes every write.
    let _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
}
