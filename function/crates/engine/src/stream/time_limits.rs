//! Which modification times a stream takes, and which option says so. These decisions are pure.

use std::ops::Range;

use landfall_base::time::Millis;

use crate::config::Options;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct TimeLimits {
    pub modified_after: Option<Millis>,
    pub modified_before: Option<Millis>,
    /// That of `maxFileAge`.
    pub watermark: Option<Millis>,
    /// When the stream began, if it takes no existing files.
    pub began: Option<Millis>,
}

impl TimeLimits {
    /// Those that need no checkpoint to be known.
    pub fn of_options(options: &Options) -> Self {
        Self {
            modified_after: options.choosing.modified_after,
            modified_before: options.choosing.modified_before,
            ..Self::default()
        }
    }

    /// The times that each option allows.
    fn by_option(self) -> [(&'static str, Range<Millis>); 4] {
        let from = |start: Option<Millis>| start.unwrap_or(Millis::MIN)..Millis::MAX;
        let end = self.modified_before.unwrap_or(Millis::MAX);
        [
            ("modifiedAfter", from(self.modified_after.map(|it| it + 1))),
            ("modifiedBefore", Millis::MIN..end),
            ("includeExistingFiles", from(self.began)),
            ("maxFileAge", from(self.watermark)),
        ]
    }

    /// The times that all of them allow.
    pub fn window(self) -> Range<Millis> {
        let mut window = Millis::MIN..Millis::MAX;
        for (_, allowed) in self.by_option() {
            window = window.start.max(allowed.start)..window.end.min(allowed.end);
        }
        window
    }

    /// The first option that leaves this time out, with the times that it allows.
    pub fn option_against(self, modified: Millis) -> Option<(&'static str, Range<Millis>)> {
        let mut options = self.by_option().into_iter();
        options.find(|(_, allowed)| !allowed.contains(&modified))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_time_outside_the_window_has_an_option_against_it() {
        let limits = TimeLimits {
            modified_after: Some(10),
            began: Some(20),
            watermark: Some(30),
            modified_before: Some(40),
        };
        assert_eq!(limits.window(), 30..40);
        let against = [10, 11, 20, 30, 40].map(|time| limits.option_against(time).map(|it| it.0));
        let expected = [
            Some("modifiedAfter"),
            Some("includeExistingFiles"),
            Some("maxFileAge"),
            None,
            Some("modifiedBefore"),
        ];
        assert_eq!(against, expected);
    }
}
