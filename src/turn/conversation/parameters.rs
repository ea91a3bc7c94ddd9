//! The top level of a request: its model, its sampling, and every member that corrigo does not
//! know.

use std::borrow::Cow;
use std::fmt::Display;

use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use super::Syntax;
use crate::basics::Api;
use crate::json::{Object, Raw, with_room};

/// A setting that means the same in every API. Each is named as in Chat Completions, and a bridge
/// carries these and no others: strict servers refuse a member that they do not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "each is the parameter of that name")]
pub enum Parameter {
    Model,
    Stream,
    Temperature,
    TopP,
    TopK,
    MinP,
    Seed,
    FrequencyPenalty,
    PresencePenalty,
    RepetitionPenalty,
    ChatTemplateKwargs,
    MaxTokens,
    Stop,
    ReasoningEffort,
    ParallelToolCalls,
}

/// The members of a request, in order. Those that no edit names keep every byte.
#[derive(Clone, Debug)]
pub struct Parameters<'a> {
    syntax: &'static Syntax,
    members: Vec<Member<'a>>,
    /// What follows the last member. In a damaged body that is more than a brace, and it must reach
    /// the provider, which then names the damage.
    tail: &'a str,
    /// The size of the client's body.
    bytes: usize,
    is_changed: bool,
}

#[derive(Clone, Debug)]
struct Member<'a> {
    key: Cow<'a, str>,
    /// The client's own bytes for the key and the value, until the value is changed.
    source: Option<&'a str>,
    value: Cow<'a, str>,
}

impl<'a> Parameters<'a> {
    /// Reads the top level of `body`, and steps over its `long_values`.
    pub fn read(syntax: &'static Syntax, body: &'a str, long_values: [Raw<'a>; 3]) -> Self {
        let (mut members, mut read) = (Vec::new(), 0);
        for (key, value) in Raw::new(body).members_around(long_values) {
            let end = value.range_in(body).end;
            let separator = if members.is_empty() { '{' } else { ',' };
            let source = body
                .get(read..end)
                .and_then(|member| member.trim_ascii_start().strip_prefix(separator));
            if source.is_none() {
                break;
            }
            members.push(Member {
                key,
                source,
                value: value.source().into(),
            });
            read = end;
        }
        let tail = body
            .get(read..)
            .filter(|_| !members.is_empty())
            .unwrap_or("}");
        Self {
            syntax,
            members,
            tail,
            bytes: body.len(),
            is_changed: false,
        }
    }

    pub(super) fn api(&self) -> Api {
        self.syntax.api
    }

    pub(super) fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// Where this API keeps `parameter`, such as `reasoning.effort`.
    pub fn path_of(&self, parameter: Parameter) -> &'static str {
        let own = self
            .syntax
            .paths
            .iter()
            .find(|(named, _)| *named == parameter);
        own.map_or(parameter.into(), |(_, path)| path)
    }

    /// The value of `parameter`, or `null`.
    pub fn get(&self, parameter: Parameter) -> Raw<'_> {
        self.member(self.path_of(parameter))
    }

    /// Sets `parameter` to a value that formats as JSON.
    pub fn set(&mut self, parameter: Parameter, value: impl Display) {
        self.set_member(self.path_of(parameter), value);
    }

    /// Removes `parameter`, and returns whether the request had it.
    pub fn remove(&mut self, parameter: Parameter) -> bool {
        self.remove_member(self.path_of(parameter))
    }

    /// The member at `path`, or `null`. Of two with one key the last counts, as it does for
    /// servers.
    pub fn member(&self, path: &str) -> Raw<'_> {
        let mut keys = path.split('.');
        let top = keys
            .next()
            .and_then(|key| self.members.iter().rfind(|member| member.key == key));
        keys.fold(
            top.map_or(Raw::NULL, |member| Raw::new(&member.value)),
            Raw::get,
        )
    }

    /// The member `key` as the client sent it, or `null` if it is missing or changed.
    pub(super) fn original(&self, key: &str) -> Raw<'a> {
        match self.members.iter().rfind(|member| member.key == key) {
            Some(Member {
                value: Cow::Borrowed(value),
                ..
            }) => Raw::new(value),
            _ => Raw::NULL,
        }
    }

    /// Sets the member at `path`, which has one key or two, to a value that formats as JSON.
    pub fn set_member(&mut self, path: &str, value: impl Display) {
        let (key, value) = match path.split_once('.') {
            Some((key, inner)) => (
                key,
                Object::from_members(self.member(key), &[inner])
                    .with(inner, value)
                    .finish(),
            ),
            None => (path, value.to_string()),
        };
        let member = Member {
            key: key.to_owned().into(),
            source: None,
            value: value.into(),
        };
        match self.members.iter_mut().rfind(|member| member.key == key) {
            Some(earlier) => *earlier = member,
            None => self.members.push(member),
        }
        self.is_changed = true;
    }

    /// Removes the member at `path`, and an object that this leaves empty. Returns whether there
    /// was one.
    pub fn remove_member(&mut self, path: &str) -> bool {
        let Some((key, inner)) = path.split_once('.') else {
            let count = self.members.len();
            self.members.retain(|member| member.key != path);
            self.is_changed |= self.members.len() < count;
            return self.members.len() < count;
        };
        if self.member(path).is_null() {
            return false;
        }
        match Object::from_members(self.member(key), &[inner]) {
            rest if rest.is_empty() => drop(self.remove_member(key)),
            rest => self.set_member(key, rest),
        }
        true
    }

    /// The keys whose values are not as they were `before`.
    pub(super) fn differences(&self, before: &Self) -> Vec<String> {
        let has = |side: &Self, member: &Member<'_>| {
            // The client's own value is known by its place, and may be too long to compare.
            let is_same = |own: &Member<'_>| {
                std::ptr::eq(&*own.value, &*member.value) || own.value == member.value
            };
            side.members
                .iter()
                .any(|own| own.key == member.key && is_same(own))
        };
        let all = self.members.iter().chain(&before.members);
        let mut keys: Vec<_> = all
            .filter(|member| !has(self, member) || !has(before, member))
            .map(|member| member.key.to_string())
            .collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// Each [`Parameter`] that is set, where `syntax` keeps it.
    pub(super) fn translated(&self, syntax: &'static Syntax) -> Self {
        let mut translated = Self {
            syntax,
            members: Vec::new(),
            tail: "}",
            bytes: self.bytes,
            is_changed: true,
        };
        for parameter in Parameter::iter().filter(|&parameter| !self.get(parameter).is_blank()) {
            translated.set(parameter, self.get(parameter));
        }
        translated
    }

    /// The request's body: these members but for those `replaced`, and then what `add` writes.
    pub fn write(&self, replaced: &[Option<&str>], add: impl FnOnce(Object) -> Object) -> String {
        let kept = self
            .members
            .iter()
            .filter(|member| !replaced.contains(&Some(&*member.key)));
        let body = kept.fold(
            Object::with_capacity(with_room(self.bytes) + 256),
            |body, member| match member.source {
                Some(source) => body.with_source(source),
                None => body.with(&member.key, &member.value),
            },
        );
        add(body).finish_with(self.tail)
    }
}
