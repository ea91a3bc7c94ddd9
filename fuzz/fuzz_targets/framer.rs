//! The event framer loses no byte, and finds the events that a plain reading of the standard does,
//! however the stream is cut.

#![no_main]

use corrigo::wire::sse::{Frame, Framer};

fn framed(stream: &str, read_size: usize) -> Vec<String> {
    let (mut framer, mut ends, mut at) = (Framer::default(), vec![0], 0);
    for mut read in stream.as_bytes().chunks(read_size) {
        while let Some(length) = framer.end_of_event(read) {
            ends.push(at + length);
            (at, read) = (at + length, &read[length..]);
        }
        at += read.len();
    }
    assert_eq!(at, stream.len());
    ends.extend(framer.lacks_only_lf().then_some(at));
    ends.windows(2)
        .filter_map(|ends| {
            Frame::parse(&stream[ends[0]..ends[1]])
                .data
                .map(String::from)
        })
        .collect()
}

fn by_the_standard(stream: &str) -> Vec<String> {
    let (mut events, mut data) = (Vec::new(), Vec::new());
    let stream = stream.replace("\r\n", "\n").replace('\r', "\n");
    for line in stream
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'))
    {
        match line.split_once(':').unwrap_or((line, "")) {
            _ if line.is_empty() => events.push(std::mem::take(&mut data).join("\n")),
            ("data", value) => data.push(value.strip_prefix(' ').unwrap_or(value)),
            _ => {}
        }
    }
    events.retain(|data| !data.trim_ascii().is_empty());
    events
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((option, [stream])) = corrigo_fuzz::fields(input) else {
        return;
    };
    let expected = by_the_standard(stream);
    for read_size in [1, option + 2, usize::MAX] {
        assert_eq!(framed(stream, read_size), expected);
    }
});
