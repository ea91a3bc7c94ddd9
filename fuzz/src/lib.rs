//! What the fuzz targets share. An input's first byte picks among the options, and NUL separates
//! its fields.

use std::sync::{Arc, LazyLock};

use corrigo::basics::Api;
use corrigo::case::Toolbox;
use corrigo::json::{Object, Raw, array};
use corrigo::relay::{Answer, Played, Relay, play};
use corrigo::settings::Settings;
use corrigo::turn::Request;
use corrigo::wire::protocol;

/// The client's API and the provider's.
pub const ROUTES: [(Api, Api); 10] = [
    (Api::Chat, Api::Chat),
    (Api::Messages, Api::Messages),
    (Api::Responses, Api::Responses),
    (Api::Messages, Api::Chat),
    (Api::Responses, Api::Chat),
    (Api::Ollama, Api::Ollama),
    (Api::Ollama, Api::Chat),
    (Api::Chat, Api::Ollama),
    (Api::Messages, Api::Ollama),
    (Api::Responses, Api::Ollama),
];

pub static TOOLBOX: LazyLock<Toolbox> =
    LazyLock::new(|| Toolbox::parse(include_str!("../../corpus/tools.json")).unwrap());

/// The option byte, and the fields that follow it.
pub fn fields<const N: usize>(input: &[u8]) -> Option<(usize, [&str; N])> {
    let (&option, text) = input.split_first()?;
    let mut fields = std::str::from_utf8(text).ok()?.splitn(N, '\0');
    Some((
        usize::from(option),
        std::array::from_fn(|_| fields.next().unwrap_or_default()),
    ))
}

/// A request in `api` that declares the corpus's tools.
pub fn request(api: Api, stream: bool) -> Request {
    static REQUESTS: LazyLock<[[Request; 2]; 4]> = LazyLock::new(|| {
        [Api::Chat, Api::Responses, Api::Messages, Api::Ollama]
            .map(|api| [false, true].map(|stream| build(api, stream)))
    });
    REQUESTS[api as usize][usize::from(stream)].clone()
}

fn build(api: Api, stream: bool) -> Request {
    let tools = TOOLBOX.all().map(|nested| {
        let function = Raw::new(nested).get("function");
        let flat = Object::from_members(function, &["parameters"]);
        match api {
            Api::Chat | Api::Ollama => nested.to_owned(),
            Api::Responses => flat
                .with_text("type", "function")
                .with("parameters", function.get("parameters"))
                .to_string(),
            Api::Messages => flat
                .with("input_schema", function.get("parameters"))
                .to_string(),
        }
    });
    let body = Object::new()
        .with_text("model", "m")
        .with("stream", stream)
        .with("store", false)
        .with("tools", array(tools));
    let body = body.with(
        if api == Api::Responses {
            "input"
        } else {
            "messages"
        },
        r#"[{"role":"user","content":"Go."}]"#,
    );
    protocol(api).read(body.to_string().into())
}

/// Plays one attempt, with `read_size` bytes in each read.
pub fn play_once(client: Api, stream: bool, answer: &Answer, read_size: usize) -> Played {
    let settings = Arc::new(Settings {
        attempts: 1,
        ..Settings::default()
    });
    play(
        Relay::new(request(client, stream), settings, 1),
        std::slice::from_ref(answer),
        || read_size,
    )
}
