//! Tells whether two values are equal, however each is written.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use super::Value;
use crate::schema::number::Decimal;
use crate::schema::types::Types;

pub(in crate::schema) type Digest = [u64; 2];

impl Value<'_> {
    /// A hash that two values share if they are equal. The hash has 128 bits and secret keys, so no
    /// sender can make unequal values share one.
    pub fn digest(self) -> Digest {
        match self.kind() {
            Types::OBJECT | Types::LIST => {
                let mut members: Vec<_> = self
                    .entries()
                    .map(|(key, value)| [key.digest(), value.digest()])
                    .collect();
                members.sort_by_key(|[key, _]| *key);
                hash(
                    self.kind(),
                    (members, self.items().map(Self::digest).collect::<Vec<_>>()),
                )
            }
            Types::STRING => hash(Types::STRING, self.text()),
            kind => match self
                .is(Types::NUMBER)
                .then(|| Decimal::new(self.source()))
                .flatten()
            {
                Some(number) => hash(Types::NUMBER, number),
                None => hash(kind, self.source()),
            },
        }
    }
}

fn hash(kind: Types, contents: impl Hash) -> Digest {
    static KEYS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);
    KEYS.each_ref().map(|key| key.hash_one((kind, &contents)))
}
