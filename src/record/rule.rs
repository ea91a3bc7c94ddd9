//! The names of what corrigo does. Metric labels, journal values, settings and docs all take them
//! from here.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// The part of the pipeline that a rule belongs to.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// Text that does not parse as JSON.
    Json,
    /// Arguments that parse but fail the tool's schema.
    Coerce,
    /// Tool calls written as text.
    Leak,
    /// Think markup in the content.
    Think,
    /// Endless repetition within a turn.
    Loops,
    /// The same call turn after turn.
    Repeats,
    /// A call that was announced and never made.
    Unfinished,
    /// Requests that a server rejects, and calls that it swallows.
    Request,
    /// Calls that the policy denied or observed.
    Policy,
    /// Framing, ids, finish reasons, and what a bridge or a budget leaves out.
    Wire,
}

/// A named rule: a repair, a reason to refuse one, or something worth a note. Declared with
/// [`rules!`](crate::rules).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rule(pub &'static Definition);

/// What a [`Rule`] is called and what it means.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Definition {
    /// Where it applies.
    pub stage: Stage,
    /// Its name in kebab case.
    pub name: &'static str,
    /// One sentence for the manual, the inspector and error messages.
    pub about: &'static str,
}

impl std::ops::Deref for Rule {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        self.0
    }
}

/// Declares a constant for each rule of one stage, and a list of them all.
#[macro_export]
#[doc(hidden)]
macro_rules! rules {
    ($(#[$doc:meta])* $list:ident: $stage:ident { $($constant:ident = $name:literal, $about:literal;)* }) => {
        $(
            #[doc = $about]
            pub const $constant: $crate::record::Rule = $crate::record::Rule(&$crate::record::Definition {
                stage: $crate::record::Stage::$stage,
                name: $name,
                about: $about,
            });
        )*
        $(#[$doc])*
        pub const $list: &[$crate::record::Rule] = &[$($constant),*];
    };
}
