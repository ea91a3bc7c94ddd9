//! Joining HTTP chunks changes nothing that hyper reads from an answer, however the answer is cut.

#![no_main]

#[path = "../../tests/server/chunk_oracle.rs"]
mod chunk_oracle;

const HEAD: &[u8] = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&option, answer)) = input.split_first().filter(|(_, answer)| !answer.is_empty())
    else {
        return;
    };
    for read_size in [usize::from(option) + 1, usize::MAX] {
        chunk_oracle::assert_joining_changes_nothing(
            [HEAD].into_iter().chain(answer.chunks(read_size)),
        );
    }
    chunk_oracle::assert_joining_changes_nothing([answer].into_iter());
});
