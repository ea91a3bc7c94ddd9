//! OpenTelemetry's standard variables.

use std::time::Duration;

use hyper::Uri;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use super::{Environment, Origin, Problem};

/// Where and how spans are exported.
#[derive(Clone, Debug)]
pub struct Otlp {
    /// The full URL that takes traces.
    pub endpoint: Uri,
    /// Headers for each export, marked as sensitive.
    pub headers: HeaderMap,
    /// The time that one export may take.
    pub timeout: Duration,
    /// The resource's attributes, `service.name` among them.
    pub resource: Vec<(String, String)>,
}

impl Otlp {
    /// These variables are often set for a whole machine, so what corrigo cannot use is a warning.
    pub(super) fn read(environment: &Environment, warnings: &mut Vec<Problem>) -> Option<Self> {
        let is = |name, value| {
            environment
                .get(name)
                .is_some_and(|given| given.eq_ignore_ascii_case(value))
        };
        if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
            return None;
        }
        let specific = |name: &str| environment.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
        let general = |name: &str| environment.get(&format!("OTEL_EXPORTER_OTLP_{name}"));
        let option = |name| specific(name).or(general(name));
        let mut warn = |name: &str, message: &str| {
            warnings.push(Problem::at(
                &Origin::Variable(format!("OTEL_EXPORTER_OTLP_{name}")),
                message,
            ));
        };

        let from_base =
            || general("ENDPOINT").map(|base| format!("{}/v1/traces", base.trim_end_matches('/')));
        let endpoint = specific("ENDPOINT").map(str::to_owned).or_else(from_base)?;
        let Some(endpoint) = endpoint
            .parse()
            .ok()
            .filter(|uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")))
        else {
            warn(
                "ENDPOINT",
                "this is not an http or https URL, so no spans are exported",
            );
            return None;
        };
        if option("PROTOCOL").is_some_and(|protocol| !protocol.eq_ignore_ascii_case("http/json")) {
            let message = "corrigo exports as http/json whatever this says, so the endpoint must take that, as the \
                           OpenTelemetry Collector does on its HTTP port (4318)";
            warn("PROTOCOL", message);
        }

        let mut headers = HeaderMap::new();
        for (name, value) in pairs(option("HEADERS")) {
            match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                (Ok(name), Ok(mut value)) => {
                    value.set_sensitive(true);
                    headers.append(name, value);
                }
                _ => warn(
                    "HEADERS",
                    "one of these is not a valid header, and is left out",
                ),
            }
        }
        let timeout = match option("TIMEOUT").and_then(|millis| millis.parse().ok()) {
            // The standard reads 0 as no limit.
            Some(0) => Duration::MAX,
            millis => Duration::from_millis(millis.unwrap_or(10_000)),
        };
        Some(Self {
            endpoint,
            headers,
            timeout,
            resource: resource(environment),
        })
    }
}

fn resource(environment: &Environment) -> Vec<(String, String)> {
    let (named, mut resource): (Vec<_>, Vec<_>) =
        pairs(environment.get("OTEL_RESOURCE_ATTRIBUTES"))
            .partition(|(key, _)| key == "service.name");
    let name = environment
        .get("OTEL_SERVICE_NAME")
        .or(named.last().map(|(_, name)| name.as_str()))
        .unwrap_or("corrigo");
    resource.insert(0, ("service.name".to_owned(), name.to_owned()));
    resource
}

fn pairs(list: Option<&str>) -> impl Iterator<Item = (String, String)> {
    let decode = |text: &str| {
        percent_decode_str(text.trim())
            .decode_utf8_lossy()
            .into_owned()
    };
    let pairs = list
        .unwrap_or_default()
        .split(',')
        .filter_map(|pair| pair.split_once('='));
    pairs.map(move |(key, value)| (decode(key), decode(value)))
}
