//! The values of a leaf, as Parquet's physical types.

use std::hash::BuildHasher;

use arrow::array::StringArray;
use foldhash::fast::RandomState;
use landfall_base::copy::append_start;

/// What comes before each text.
pub const LENGTH_BYTES: usize = size_of::<u32>();
/// A key holds text of up to this length itself, with the length in its last byte.
const SHORT_TEXT_BYTES: usize = size_of::<Key>() - 1;

/// What a dictionary finds a value by. It is the value itself, or for a long text its hash.
pub type Key = u128;

/// One value that is not null.
pub trait Value: Copy {
    /// What it is among a chunk's bounds.
    type Bound: Copy + PartialOrd;

    fn bound(self) -> Self::Bound;
    /// Appends its plain encoding.
    fn write(self, out: &mut Vec<u8>);
    /// None if it is too long to be its own key.
    fn own_key(self) -> Option<Key>;
    /// For one that is too long: its bytes.
    fn long_text(&self) -> &[u8] {
        &[]
    }
}

macro_rules! number_value {
    ($number:ty, $bits:ty) => {
        impl Value for $number {
            type Bound = Self;

            #[inline]
            fn bound(self) -> Self {
                self
            }

            #[inline]
            fn write(self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            #[inline]
            fn own_key(self) -> Option<Key> {
                Some(<$bits>::from_le_bytes(self.to_le_bytes()).into())
            }
        }
    };
}

number_value!(i32, u32);
number_value!(i64, u64);
number_value!(f64, u64);

#[derive(Clone, Copy)]
pub struct Text<'a> {
    text: &'a [u8],
    /// The array's bytes from the text's start on. Short text is read as a block of one size and
    /// then cut, which needs no branch on its length.
    onwards: &'a [u8],
}

impl<'a> Text<'a> {
    /// The values at these places of an array.
    #[inline]
    pub fn all(
        array: &'a StringArray,
        places: &[u32],
    ) -> impl ExactSizeIterator<Item = Self> + Clone {
        let (offsets, bytes) = (array.value_offsets(), array.value_data());
        places.iter().map(move |place| {
            let start = offsets[*place as usize] as usize;
            let end = offsets[*place as usize + 1] as usize;
            Self {
                text: &bytes[start..end],
                onwards: &bytes[start..],
            }
        })
    }
}

impl<'a> Value for Text<'a> {
    type Bound = &'a [u8];

    #[inline]
    fn bound(self) -> &'a [u8] {
        self.text
    }

    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.text.len() as u32).to_le_bytes());
        append_start(out, self.onwards, self.text.len());
    }

    #[inline]
    fn own_key(self) -> Option<Key> {
        let length = self.text.len();
        if length > SHORT_TEXT_BYTES {
            return None;
        }
        let block = self.onwards.first_chunk().copied().unwrap_or_else(|| {
            std::array::from_fn(|index| self.onwards.get(index).copied().unwrap_or(0))
        });
        let text = Key::from_le_bytes(block) & ((1 << (8 * length)) - 1);
        Some(text | (length as Key) << (8 * SHORT_TEXT_BYTES))
    }

    #[inline]
    fn long_text(&self) -> &[u8] {
        self.text
    }
}

/// Its last byte is no short text's length.
#[inline]
pub fn key_of_long_text(text: &[u8], hasher: &RandomState) -> Key {
    Key::from(hasher.hash_one(text)) | Key::from(u8::MAX) << (8 * SHORT_TEXT_BYTES)
}

/// Whether `plain` starts with the plain encoding of this text.
#[inline]
pub fn starts_with_text(plain: &[u8], text: &[u8]) -> bool {
    plain.split_first_chunk().is_some_and(|(length, rest)| {
        u32::from_le_bytes(*length) as usize == text.len() && rest.starts_with(text)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_texts_have_one_key_only_if_they_are_equal() {
        let texts = [
            "a",
            "",
            "a\0",
            "\0",
            "fifteen letters",
            "fifteen letter",
            "a",
            "",
        ];
        let array = StringArray::from(texts.to_vec());
        let all = Text::all(&array, &[0, 1, 2, 3, 4, 5, 6, 7]);
        let keys: Vec<_> = all.map(|text| text.own_key().unwrap()).collect();
        for (one, other) in (0..64).map(|pair| (pair / 8, pair % 8)) {
            assert_eq!(keys[one] == keys[other], texts[one] == texts[other]);
        }
    }

    #[test]
    fn long_text_is_not_taken_for_other_text_with_the_same_hash() {
        let plain = b"\x03\0\0\0abcd";
        let found =
            ["abc", "ab", "abd", "abcd", ""].map(|it| starts_with_text(plain, it.as_bytes()));
        assert_eq!(found, [true, false, false, false, false]);
    }
}
