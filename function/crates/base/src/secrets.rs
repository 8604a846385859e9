//! Keeps keys, signatures and tokens out of logs, errors and checkpoints.

use std::cmp::Reverse;
use std::collections::VecDeque;

use parking_lot::RwLock;

static KNOWN: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Secrets that expire, the oldest first. A process that runs for months gets ever more of them.
static TEMPORARY: RwLock<VecDeque<String>> = RwLock::new(VecDeque::new());
const MOST_TEMPORARY: usize = 4096;

/// Hiding a shorter text would mangle ordinary words.
const SHORTEST: usize = 8;

/// From now on, `redact` hides this text.
pub fn remember(secret: &str) {
    if secret.len() >= SHORTEST && !KNOWN.read().iter().any(|known| known == secret) {
        KNOWN.write().push(secret.into());
    }
}

/// Like `remember`, for a secret that is worthless by the time that thousands have followed it.
pub fn remember_temporary(secret: &str) {
    let mut temporary = TEMPORARY.write();
    if secret.len() < SHORTEST || temporary.iter().any(|known| known == secret) {
        return;
    }
    if temporary.len() == MOST_TEMPORARY {
        temporary.pop_front();
    }
    temporary.push_back(secret.into());
}

pub fn redact(text: &str) -> String {
    let mut text = text.to_owned();
    for secret in secrets_in(&text) {
        text = text.replace(&secret, "REDACTED");
    }
    for marker in ["?sig=", "&sig=", "&amp;sig=", "AccountKey="] {
        let mut pieces = text.split(marker);
        let mut clean = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest =
                piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "%+/=".contains(c));
            clean = format!("{clean}{marker}REDACTED{rest}");
        }
        text = clean;
    }
    text
}

/// The longest first, since one may be a part of another.
fn secrets_in(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for secret in KNOWN.read().iter().chain(TEMPORARY.read().iter()) {
        if text.contains(secret) {
            found.push(secret.clone());
        }
    }
    found.sort_by_key(|secret| Reverse(secret.len()));
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_secret_that_holds_an_earlier_one_is_hidden_whole() {
        super::remember("first-password");
        super::remember("first-password-and-more");
        assert_eq!(super::redact("first-password-and-more!"), "REDACTED!");
    }

    #[test]
    fn signatures_and_remembered_secrets_are_hidden() {
        super::remember("a-client-secret");
        assert_eq!(
            super::redact("GET https://a/b?sv=1&sig=ab%2Bc%3D&sp=r with a-client-secret"),
            "GET https://a/b?sv=1&sig=REDACTED&sp=r with REDACTED"
        );
    }
}
