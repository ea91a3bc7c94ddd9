//! From a model's name to its upstreams and settings.

use std::sync::Arc;

use wildmatch::WildMatch;

use super::layers::{Layers, Section};
use super::problem::did_you_mean;
use super::{Origin, Problem, Problems, SETTINGS, Scope, Setting, Upstream, Values, kind};
use crate::settings::{Mode, Settings};

/// The header in which a request changes settings for itself, as in `loops=off, attempts=1`.
pub const SET_HEADER: &str = "x-corrigo-set";

/// Where one request goes, and how it is repaired.
#[derive(Clone, Debug)]
pub struct Route {
    /// The upstreams in the order of the file, at least one, each with its settings for this model.
    pub upstreams: Arc<[Upstream]>,
    /// The settings of the turn. Of the upstreams' sections, the first one's counts.
    pub settings: Arc<Settings>,
}

#[derive(Clone, Debug)]
pub(super) struct Routes {
    by_model: Vec<(WildMatch, Resolved)>,
    fallback: Resolved,
    /// For a question that names no model: the first upstream, and those that stand in for it.
    pub unnamed: Route,
}

#[derive(Clone, Debug)]
struct Resolved {
    route: Route,
    values: Values,
}

impl Route {
    /// The turn's settings, with those that each upstream has for itself taken from `upstream`.
    pub fn settings_at(&self, upstream: &Upstream) -> Arc<Settings> {
        let Upstream {
            context,
            max_output,
            ref body,
            ..
        } = *upstream;
        if (context, max_output, body)
            == (
                self.settings.context,
                self.settings.max_output,
                &self.settings.body,
            )
        {
            return Arc::clone(&self.settings);
        }
        Arc::new(Settings {
            context,
            max_output,
            body: Arc::clone(body),
            ..Settings::clone(&self.settings)
        })
    }
}

impl Routes {
    pub fn resolve(layers: &Layers, upstreams: &[Upstream], problems: &mut Problems) -> Self {
        let names = || layers.upstreams.iter().map(|upstream| &upstream.name);
        for (origin, name, _) in layers.models.iter().flat_map(|model| &model.upstreams) {
            if !names().any(|known| known == name) {
                let help = did_you_mean(name, names())
                    .unwrap_or(format!("add [upstreams.{name}] with its `url`"));
                problems
                    .push(Problem::at(origin, format!("there is no upstream `{name}`")).help(help));
            }
        }
        for model in &layers.models {
            let own = layers.upstreams_of(Some(model));
            for (origin, name, _) in model
                .names
                .iter()
                .filter(|(_, name, _)| own.iter().all(|(own, _)| own.name != *name))
            {
                let help =
                    did_you_mean(name, names()).filter(|_| !names().any(|known| known == name));
                let problem =
                    Problem::at(origin, format!("`{name}` is not an upstream of this model"));
                problems.push(problem.help(help.unwrap_or("add it to `upstreams`".to_owned())));
            }
        }
        let by_model = layers.models.iter().map(|model| {
            (
                model.pattern(),
                Resolved::new(layers, upstreams, Some(model)),
            )
        });
        let (by_model, fallback) = (
            by_model.collect::<Vec<_>>(),
            Resolved::new(layers, upstreams, None),
        );
        let stand_ins = stand_ins(
            upstreams,
            by_model.iter().map(|(_, resolved)| &resolved.route),
        );
        Self {
            unnamed: Route {
                upstreams: stand_ins,
                ..fallback.route.clone()
            },
            by_model,
            fallback,
        }
    }

    /// Each upstream of each model's section.
    pub fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        self.by_model
            .iter()
            .flat_map(|(_, resolved)| &*resolved.route.upstreams)
    }

    /// The settings of each model's section, and of all other models.
    pub fn settings(&self) -> impl Iterator<Item = &Settings> {
        let sections = self.by_model.iter().map(|(_, resolved)| resolved);
        (sections.chain([&self.fallback])).map(|resolved| &*resolved.route.settings)
    }

    pub fn depend_on_model(&self) -> bool {
        let is_like = |usual: &Upstream, upstream: &Upstream| {
            upstream.name == usual.name
                && upstream.model.is_none()
                && upstream.headers.len() == usual.headers.len()
        };
        self.fallback
            .route
            .upstreams
            .first()
            .is_some_and(|usual| self.upstreams().any(|each| !is_like(usual, each)))
    }

    pub fn find(&self, model: &str, set: Option<&str>) -> Result<Route, Problems> {
        let matching = self
            .by_model
            .iter()
            .find(|(pattern, _)| pattern.matches(model));
        let Resolved { route, values } = matching.map_or(&self.fallback, |(_, resolved)| resolved);
        let Some(set) = set else {
            return Ok(route.clone());
        };

        let (mut values, mut problems) = (values.clone(), Problems::default());
        for pair in set
            .split([',', ';'])
            .map(str::trim)
            .filter(|pair| !pair.is_empty())
        {
            problems.take(
                set_by_request(&mut values, pair)
                    .map_err(|error| Problem::at(&Origin::Header, error)),
            );
        }
        values.attempts = values.attempts.min(route.settings.attempts);
        let settings = Settings {
            body: Arc::clone(&route.settings.body),
            ..values.settings()
        };
        problems.or(Route {
            settings: Arc::new(settings),
            ..route.clone()
        })
    }
}

impl Resolved {
    fn new(layers: &Layers, upstreams: &[Upstream], model: Option<&Section>) -> Self {
        let sections = layers.upstreams_of(model);
        let for_model = |&(section, entry): &(&Section, usize)| {
            let upstream = upstreams
                .iter()
                .find(|upstream| *upstream.name == section.name)?;
            Some(upstream.for_model(model, entry, &layers.values(Some(section), model)))
        };
        let upstreams: Arc<[Upstream]> = sections.iter().filter_map(for_model).collect();
        let values = layers.values(sections.first().map(|(section, _)| *section), model);
        let body = upstreams
            .first()
            .map(|first| Arc::clone(&first.body))
            .unwrap_or_default();
        Self {
            route: Route {
                upstreams,
                settings: Arc::new(Settings {
                    body,
                    ..values.settings()
                }),
            },
            values,
        }
    }
}

/// The upstreams of the first model that starts with the first upstream and has others, without
/// that model's own settings; or else the first upstream alone.
fn stand_ins<'a>(
    upstreams: &[Upstream],
    mut routes: impl Iterator<Item = &'a Route>,
) -> Arc<[Upstream]> {
    let Some(first) = upstreams.first() else {
        return Arc::default();
    };
    let starts_with_first = |route: &&Route| {
        route.upstreams.len() > 1
            && route
                .upstreams
                .iter()
                .any(|each| each.entry == 0 && each.name == first.name)
    };
    let others = routes
        .find(starts_with_first)
        .into_iter()
        .flat_map(|route| &*route.upstreams);
    let others = others
        .filter(|other| other.name != first.name)
        .filter_map(|other| {
            Some(Upstream {
                entry: other.entry,
                ..upstreams
                    .iter()
                    .find(|plain| plain.name == other.name)?
                    .clone()
            })
        });
    [first.clone()].into_iter().chain(others).collect()
}

/// Applies `SETTING=VALUE` or `RULE=off`.
fn set_by_request(values: &mut Values, pair: &str) -> Result<(), String> {
    let (name, text) = pair
        .split_once('=')
        .ok_or_else(|| format!("`{pair}` is not of the form name=value"))?;
    let (name, text) = (name.trim(), text.trim().trim_matches('"'));
    match (Setting::named(name), kind::rule(name)) {
        (Some(setting), _) if setting.scope == Scope::Request => {
            (setting.assign)(values, text).map_err(|error| format!("{}: {error}", setting.name))
        }
        (Some(setting), _) => Err(format!("a request cannot set `{}`", setting.name)),
        (None, Ok(rule)) if (kind::MODE.parse)(text) == Ok(Mode::Off) => {
            values.rules_off.push(rule);
            Ok(())
        }
        (None, Ok(rule)) => Err(format!("the rule `{}` can only be set to `off`", rule.name)),
        (None, Err(_)) => {
            let allowed = SETTINGS
                .iter()
                .filter(|setting| setting.scope == Scope::Request);
            let names: Vec<_> = allowed.map(|setting| setting.name).collect();
            let help = did_you_mean(name, &names)
                .unwrap_or(format!("a request may set {}", names.join(", ")));
            Err(format!("there is no setting or rule `{name}`; {help}"))
        }
    }
}
