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
    /// The upstreams in the order of failover, at least one, each with its timeouts for this model.
    pub upstreams: Arc<[Upstream]>,
    /// The model to ask for, where the client named an alias.
    pub model: Option<Arc<str>>,
    /// The settings of the turn. Of the upstreams' sections, the first one's counts.
    pub settings: Arc<Settings>,
}

#[derive(Clone, Debug)]
pub(super) struct Routes {
    by_model: Vec<(WildMatch, Resolved)>,
    fallback: Resolved,
}

#[derive(Clone, Debug)]
struct Resolved {
    route: Route,
    values: Values,
}

impl Route {
    /// The turn's settings, with those that each upstream has for itself taken from `upstream`.
    pub fn settings_at(&self, upstream: &Upstream) -> Arc<Settings> {
        let &Upstream { context, max_output, .. } = upstream;
        if (context, max_output) == (self.settings.context, self.settings.max_output) {
            return Arc::clone(&self.settings);
        }
        Arc::new(Settings { context, max_output, ..Settings::clone(&self.settings) })
    }
}

impl Routes {
    pub fn resolve(layers: &Layers, upstreams: &[Upstream], problems: &mut Problems) -> Self {
        let names = || layers.upstreams.iter().map(|upstream| &upstream.name);
        for (origin, name) in layers.models.iter().flat_map(|model| &model.upstreams) {
            if !names().any(|known| known == name) {
                let help = did_you_mean(name, names()).unwrap_or(format!("add [upstreams.{name}] with its `url`"));
                problems.push(Problem::at(origin, format!("there is no upstream `{name}`")).help(help));
            }
        }
        let by_model =
            layers.models.iter().map(|model| (model.pattern(), Resolved::new(layers, upstreams, Some(model))));
        Self { by_model: by_model.collect(), fallback: Resolved::new(layers, upstreams, None) }
    }

    pub fn depend_on_model(&self) -> bool {
        let first = |route: &Route| route.upstreams.first().map(|upstream| Arc::clone(&upstream.name));
        let mut routes = self.by_model.iter().map(|(_, resolved)| &resolved.route);
        routes.any(|route| route.model.is_some() || first(route) != first(&self.fallback.route))
    }

    pub fn find(&self, model: &str, set: Option<&str>) -> Result<Route, Problems> {
        let matching = self.by_model.iter().find(|(pattern, _)| pattern.matches(model));
        let Resolved { route, values } = matching.map_or(&self.fallback, |(_, resolved)| resolved);
        let Some(set) = set else { return Ok(route.clone()) };

        let (mut values, mut problems) = (values.clone(), Problems::default());
        for pair in set.split([',', ';']).map(str::trim).filter(|pair| !pair.is_empty()) {
            problems.take(set_by_request(&mut values, pair).map_err(|error| Problem::at(&Origin::Header, error)));
        }
        values.attempts = values.attempts.min(route.settings.attempts);
        problems.or(Route { settings: Arc::new(values.settings()), ..route.clone() })
    }
}

impl Resolved {
    fn new(layers: &Layers, upstreams: &[Upstream], model: Option<&Section>) -> Self {
        let sections = layers.upstreams_of(model);
        let for_model = |section: &&Section| {
            let upstream = upstreams.iter().find(|upstream| *upstream.name == section.name)?;
            let values = layers.values(Some(section), model);
            let (context, max_output) = (values.context, values.max_output);
            Some(Upstream { timeouts: values.timeouts(), context, max_output, ..upstream.clone() })
        };
        let values = layers.values(sections.first().copied(), model);
        let route = Route {
            upstreams: sections.iter().filter_map(for_model).collect(),
            model: model.and_then(|model| model.alias_of.as_deref()).map(Arc::from),
            settings: Arc::new(values.settings()),
        };
        Self { route, values }
    }
}

/// Applies `SETTING=VALUE` or `RULE=off`.
fn set_by_request(values: &mut Values, pair: &str) -> Result<(), String> {
    let (name, text) = pair.split_once('=').ok_or_else(|| format!("`{pair}` is not of the form name=value"))?;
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
            let allowed = SETTINGS.iter().filter(|setting| setting.scope == Scope::Request);
            let names: Vec<_> = allowed.map(|setting| setting.name).collect();
            let help = did_you_mean(name, &names).unwrap_or(format!("a request may set {}", names.join(", ")));
            Err(format!("there is no setting or rule `{name}`; {help}"))
        }
    }
}
