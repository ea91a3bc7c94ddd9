//! The types of settings: how each is read from text, and written back.

use std::fmt::{self, Display};
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use hyper::Uri;
use hyper::http::uri::Authority;
use jiff::{Span, SpanRelativeTo};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

use super::problem::{did_you_mean, normalize};
use super::{BaseUrl, Secret};
use crate::basics::Api;
use crate::catalog;
use crate::record::{Action, Rule};
use crate::settings::{Mode, OverflowMode, ToolFormat, ToolMode, ToolPattern};

/// How the process writes its own messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum LogFormat {
    /// For people.
    Text,
    /// One object a line.
    Json,
}

/// Where records go as lines of JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Records {
    /// Standard output.
    Stdout,
    /// The end of a file.
    File(PathBuf),
}

impl Display for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdout => f.write_str("stdout"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

pub(super) struct Kind<T> {
    pub placeholder: &'static str,
    pub form: Form,
    pub parse: Parse<T>,
    pub show: fn(&T) -> String,
}

type Parse<T> = fn(&str) -> Result<T, String>;

/// What a source needs to know of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// One value.
    Plain,
    /// A flag that needs no value.
    Switch,
    /// Several values, with commas between them.
    List,
    /// A path, which is relative to the file that gives it.
    Path,
}

impl<T> Kind<T> {
    const fn new(placeholder: &'static str, parse: Parse<T>, show: fn(&T) -> String) -> Self {
        Self {
            placeholder,
            form: Form::Plain,
            parse,
            show,
        }
    }

    const fn of(self, form: Form) -> Self {
        Self { form, ..self }
    }
}

pub(super) const URL: Kind<Option<BaseUrl>> =
    Kind::new("URL", |text| text.parse().map(Some), |url| or(url, "none"));
pub(super) const API: Kind<Option<Api>> = Kind::new(
    "API",
    |text| unless_auto(text, choice),
    |api| or(api, "auto"),
);
pub(super) const VARIABLE: Kind<Option<String>> = Kind::new(
    "NAME",
    |text| variable(text).map(Some),
    |name| or(name, "none"),
);
pub(super) const ADDRESS: Kind<SocketAddr> = Kind::new("ADDR", address, ToString::to_string);
pub(super) const TOKEN: Kind<Option<Secret>> = Kind::new(
    "TOKEN",
    |text| text.parse().map(Some),
    |token| or(&token.as_ref().map(|_| "(hidden)"), "none"),
);
pub(super) const ORIGINS: Kind<Vec<String>> = Kind::new(
    "ORIGINS",
    |text| list(text, origin),
    |origins: &Vec<_>| join(origins),
)
.of(Form::List);
pub(super) const HOSTS: Kind<Vec<String>> = Kind::new(
    "HOSTS",
    |text| list(text, host),
    |hosts: &Vec<_>| join(hosts),
)
.of(Form::List);
pub(super) const PORTS: Kind<Vec<u16>> = Kind::new(
    "PORTS",
    |text| list(text, |port| number(port, 1..=u16::MAX)),
    |ports: &Vec<_>| join(ports),
)
.of(Form::List);
pub(super) const MODE: Kind<Mode> = Kind::new("MODE", mode, ToString::to_string);
pub(super) const TOOL_MODE: Kind<ToolMode> = Kind::new("MODE", choice, ToString::to_string);
pub(super) const TOOL_FORMAT: Kind<ToolFormat> = Kind::new("FORMAT", choice, ToString::to_string);
pub(super) const OVERFLOW: Kind<OverflowMode> = Kind::new("MODE", choice, ToString::to_string);
pub(super) const RULES: Kind<Vec<Rule>> = Kind::new(
    "RULES",
    |text| list(text, rule),
    |rules: &Vec<Rule>| join(rules.iter().map(|rule| rule.name)),
)
.of(Form::List);
pub(super) const ACTION: Kind<Action> = Kind::new("ACTION", choice, ToString::to_string);
pub(super) const DECISION: Kind<Action> = Kind::new(
    "ACTION",
    |text| {
        let decision = text
            .parse()
            .ok()
            .filter(|action| *action != Action::Observe);
        decision.ok_or_else(|| format!("`{text}` is neither `allow` nor `deny`"))
    },
    ToString::to_string,
);
pub(super) const TOOL_PATTERNS: Kind<Vec<ToolPattern>> = Kind::new(
    "PATTERNS",
    |text| list(text, |pattern| Ok(ToolPattern::new(pattern))),
    |patterns: &Vec<_>| join(patterns),
)
.of(Form::List);
pub(super) const STEPS: Kind<Option<usize>> = Kind::new(
    "N",
    // A zero is refused, since it could mean no step or no end of them.
    |text| match text {
        "0" => (COUNT.parse)(text).map(Some),
        _ => unless_off(text, COUNT.parse),
    },
    |steps| or(steps, "off"),
);
pub(super) const ATTEMPTS: Kind<usize> =
    Kind::new("N", |text| number(text, 1..=100), ToString::to_string);
pub(super) const COUNT: Kind<usize> = Kind::new(
    "N",
    |text| number(text, 1..=10_000_000),
    ToString::to_string,
);
pub(super) const TOKENS: Kind<Option<u64>> = Kind::new(
    "TOKENS",
    |text| unless_auto(text, |text| number(text, 1..=1_000_000_000)),
    |count| or(count, "auto"),
);
pub(super) const THREADS: Kind<Option<usize>> = Kind::new(
    "N",
    |text| unless_auto(text, |text| number(text, 1..=1024)),
    |count| or(count, "auto"),
);
pub(super) const FACTOR: Kind<f64> = Kind::new(
    "FACTOR",
    |text| number(text, 0.1..=1000.0),
    ToString::to_string,
);
pub(super) const DURATION: Kind<Duration> = Kind::new("DURATION", duration, |duration| {
    in_units(duration.as_millis() as u64, TIME_UNITS)
});
pub(super) const HOLD: Kind<Option<Duration>> = Kind::new("DURATION", hold, |hold| match hold {
    Some(Duration::ZERO) => "0s".into(),
    hold => or(&hold.as_ref().map(DURATION.show), "forever"),
});
pub(super) const SIZE: Kind<usize> = Kind::new("SIZE", memory_size, |size| {
    in_units(*size as u64, SIZE_UNITS)
});
pub(super) const DISK_SIZE: Kind<u64> = Kind::new("SIZE", size, |size| in_units(*size, SIZE_UNITS));
pub(super) const AUTO_SIZE: Kind<Option<u64>> = Kind::new(
    "SIZE",
    |text| unless_auto(text, size),
    |size| or(&size.as_ref().map(DISK_SIZE.show), "auto"),
);
pub(super) const BUDGET: Kind<Option<usize>> = Kind::new(
    "SIZE",
    |text| unless_off(text, memory_size),
    |size| or(&size.as_ref().map(SIZE.show), "off"),
);
pub(super) const SWITCH: Kind<bool> = Kind::new(
    "BOOL",
    |text| boolean(text).ok_or_else(|| format!("`{text}` is neither `true` nor `false`")),
    ToString::to_string,
)
.of(Form::Switch);
pub(super) const FILE: Kind<Option<PathBuf>> = Kind::new(
    "FILE",
    |text| unless_off(text, path),
    |path| or(&path.as_ref().map(|path| path.display()), "off"),
)
.of(Form::Path);
pub(super) const RECORDS: Kind<Option<Records>> = Kind::new(
    "FILE",
    |text| {
        unless_off(text, |text| {
            if is_stdout(text) {
                Ok(Records::Stdout)
            } else {
                path(text).map(Records::File)
            }
        })
    },
    |records| or(records, "off"),
)
.of(Form::Path);
pub(super) const FILTER: Kind<String> = Kind::new("FILTER", filter, Clone::clone);
pub(super) const LOG_FORMAT: Kind<LogFormat> = Kind::new("FORMAT", choice, ToString::to_string);

const TIME_UNITS: &[(u64, &str)] = &[
    (86_400_000, "d"),
    (3_600_000, "h"),
    (60_000, "m"),
    (1000, "s"),
    (1, "ms"),
];
const SIZE_UNITS: &[(u64, &str)] = &[
    (1 << 30, " GiB"),
    (1_000_000_000, " GB"),
    (1 << 20, " MiB"),
    (1_000_000, " MB"),
    (1 << 10, " KiB"),
    (1000, " kB"),
    (1, " B"),
];

/// Whether the text of a path setting is a word with its own meaning.
pub(super) fn is_keyword(text: &str) -> bool {
    text.is_empty() || boolean(text).is_some() || is_stdout(text)
}

fn is_stdout(text: &str) -> bool {
    text == "-" || text.eq_ignore_ascii_case("stdout")
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "1" => Some(true),
        "false" | "off" | "no" | "none" | "0" => Some(false),
        _ => None,
    }
}

fn unless_off<T>(text: &str, parse: Parse<T>) -> Result<Option<T>, String> {
    (boolean(text) != Some(false))
        .then(|| parse(text))
        .transpose()
}

fn unless_auto<T>(text: &str, parse: Parse<T>) -> Result<Option<T>, String> {
    (!text.eq_ignore_ascii_case("auto"))
        .then(|| parse(text))
        .transpose()
}

fn choice<T: FromStr + IntoEnumIterator + Display>(text: &str) -> Result<T, String> {
    text.parse()
        .map_err(|_| format!("`{text}` is not one of {}", join(T::iter())))
}

fn mode(text: &str) -> Result<Mode, String> {
    boolean(text).map_or_else(
        || choice(text),
        |is_on| Ok(if is_on { Mode::On } else { Mode::Off }),
    )
}

pub(super) fn number<T: FromStr + PartialOrd + Display>(
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| {
        format!(
            "`{text}` is not a number from {} to {}",
            range.start(),
            range.end()
        )
    })
}

fn duration(text: &str) -> Result<Duration, String> {
    if text.parse::<f64>().is_ok_and(|number| number > 0.0) {
        return Err(format!(
            "`{text}` has no unit; for seconds, write \"{text}s\""
        ));
    }
    let span = text.to_ascii_lowercase().parse::<Span>();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = signed
        .and_then(Duration::try_from)
        .ok()
        .filter(|duration| duration.as_millis() > 0);
    duration.ok_or_else(|| {
        format!("`{text}` is not a length of time above zero, such as \"30s\", \"10m\" or \"7d\"")
    })
}

fn hold(text: &str) -> Result<Option<Duration>, String> {
    match &*text.to_ascii_lowercase() {
        "forever" => Ok(None),
        "0" | "0s" | "0ms" => Ok(Some(Duration::ZERO)),
        _ => duration(text)
            .map(Some)
            .map_err(|error| format!("{error}; \"0s\" and \"forever\" will do too")),
    }
}

fn size(text: &str) -> Result<u64, String> {
    let size = text
        .parse()
        .ok()
        .map(|ByteSize(bytes)| bytes)
        .filter(|bytes| *bytes > 0);
    size.ok_or_else(|| {
        format!("`{text}` is not a size above zero, such as \"64 KiB\" or \"128 MB\"")
    })
}

/// Offsets into what is held in memory have 32 bits.
fn memory_size(text: &str) -> Result<usize, String> {
    u32::try_from(size(text)?)
        .map(|bytes| bytes as usize)
        .map_err(|_| format!("`{text}` is not under 4 GiB"))
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let lower = text.to_ascii_lowercase();
    let bare = lower.trim_start_matches("http://").trim_end_matches('/');
    let on_loopback = bare
        .strip_prefix("localhost:")
        .unwrap_or(bare)
        .parse::<u16>();
    on_loopback.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| bare.parse()).map_err(|_| {
        format!("`{text}` is not an IP address and port, such as 127.0.0.1:7117, or 0.0.0.0:7117 for every interface")
    })
}

/// The text may be the key itself, pasted by mistake, so the error does not repeat it.
pub(super) fn variable(text: &str) -> Result<String, String> {
    let name = text.trim_start_matches('$').trim_matches(['{', '}']);
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let error =
        "this takes the name of a variable, such as OPENROUTER_API_KEY, and never the key itself";
    is_name
        .then(|| name.to_owned())
        .ok_or_else(|| error.to_owned())
}

fn path(text: &str) -> Result<PathBuf, String> {
    if is_keyword(text) {
        Err(format!("`{text}` is neither a file nor `off`"))
    } else {
        Ok(text.into())
    }
}

fn origin(text: &str) -> Result<String, String> {
    let origin = text.trim_end_matches('/').to_ascii_lowercase();
    let is_origin = origin
        .parse::<Uri>()
        .is_ok_and(|uri| uri.scheme().is_some() && uri.path() == "/");
    is_origin
        .then_some(origin)
        .ok_or_else(|| format!("`{text}` is not an origin, such as http://localhost:3000"))
}

fn host(text: &str) -> Result<String, String> {
    let authority = text
        .parse::<Authority>()
        .map_err(|_| format!("`{text}` is not a host name"))?;
    Ok(authority.host().to_ascii_lowercase())
}

pub(super) fn rule(text: &str) -> Result<Rule, String> {
    let name = normalize(text);
    catalog::switchable()
        .find(|rule| normalize(rule.name) == name)
        .ok_or_else(|| {
            let hint = did_you_mean(text, catalog::switchable().map(|rule| rule.0.name));
            format!(
                "`{text}` is not a rule that can be turned off; {}",
                hint.as_deref().unwrap_or("see docs/rules.md")
            )
        })
}

/// A bare word that is no level would name a module, and silence all the others.
fn filter(text: &str) -> Result<String, String> {
    let is_sound = |part: &str| part.contains('=') || part.parse::<LevelFilter>().is_ok();
    let filter = text.replace(' ', "");
    if filter.split(',').all(is_sound) && filter.parse::<Targets>().is_ok() {
        return Ok(filter);
    }
    Err(format!(
        "`{text}` is not one of error, warn, info, debug, trace, off, or a filter such as warn,corrigo=debug"
    ))
}

fn list<T>(text: &str, item: Parse<T>) -> Result<Vec<T>, String> {
    text.split([',', ' '])
        .filter(|text| !text.is_empty() && *text != "none")
        .map(item)
        .collect()
}

fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() {
        "none".to_owned()
    } else {
        items.join(", ")
    }
}

fn or(value: &Option<impl Display>, otherwise: &str) -> String {
    value
        .as_ref()
        .map_or_else(|| otherwise.to_owned(), ToString::to_string)
}

/// `amount` in the largest unit that keeps it exact.
fn in_units(amount: u64, units: &[(u64, &str)]) -> String {
    let (size, unit) = units
        .iter()
        .find(|(size, _)| amount.is_multiple_of(*size))
        .unwrap_or(&(1, ""));
    format!("{}{unit}", amount / size)
}
