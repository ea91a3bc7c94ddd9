//! The shortcut that joins HTTP chunks agrees with hyper's own reading of them.

use fastrand::Rng;

use crate::chunk_oracle::assert_joining_changes_nothing;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
const OTHER_HEADS: [&str; 7] = [
    "HTTP/1.1 200 OK\r\ncontent-length: 90\r\nx-note: chunked\r\n\r\n",
    "HTTP/1.1 200 OK\r\ncontent-length: 5\r\ntransfer-encoding: chunked\r\n\r\n",
    "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\ntransfer-encoding: identity\r\n\r\n",
    "HTTP/1.1 200 OK\r\ntransfer-encoding: gzip, chunked\r\n\r\n",
    "HTTP/1.0 200 OK\r\ntransfer-encoding: chunked\r\n\r\n",
    "HTTP/1.1 100 Continue\r\ntransfer-encoding: chunked\r\n\r\nHTTP/1.1 200 OK\r\n\r\n",
    "HTTP/1.1 200 OK\ntransfer-encoding: chunked\n\n",
];
/// Data that looks like framing shows any slip in the count.
const DATA: [&str; 7] = [
    "x",
    "data: {}\n\n",
    "\r\n",
    "1\r\na\r\n1\r\nb\r\n",
    "0\r\n\r\n",
    "é",
    CHUNKED,
];
const ENDS: [&str; 4] = [
    "0\r\n\r\n",
    "0\r\nx-sum: 1\r\n\r\n",
    "000\r\n\r\n1\r\na\r\n1\r\nb\r\n",
    "",
];

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn chunk(rng: &mut Rng, is_odd: bool) -> String {
    let data: String = (0..if rng.bool() { 1 } else { rng.usize(1..30) })
        .map(|_| pick(rng, &DATA))
        .collect();
    let size = data.len();
    match rng.usize(..if is_odd { 40 } else { 3 }) {
        0 => format!("{size:04X}\r\n{data}\r\n"),
        3 => format!("{size:09x}\r\n{data}\r\n"),
        4 => format!("{size:x};name=1\r\n{data}\r\n"),
        5 => format!("{size:x} \r\n{data}\r\n"),
        6 => format!("{size:x}\n{data}\n"),
        7 => format!("{:x}\r\n{data}\r\n", size + 1),
        _ => format!("{size:x}\r\n{data}\r\n"),
    }
}

/// `head` in one read with some of `body`, and then the rest in reads of up to `longest` bytes.
fn play(rng: &mut Rng, head: &str, body: &[u8], longest: usize) -> usize {
    let answer = [head.as_bytes(), body].concat();
    let (mut rest, mut least) = (&answer[..], head.len());
    assert_joining_changes_nothing(std::iter::from_fn(|| {
        let length = std::mem::take(&mut least) + rng.usize(1..=longest);
        rest.split_off(..length.min(rest.len()))
            .filter(|read| !read.is_empty())
    }))
}

#[test]
fn plain_chunks_are_joined_however_the_reads_cut_them() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let body: String = (0..300).map(|_| chunk(rng, false)).collect();
        let saved = play(rng, CHUNKED, (body + ENDS[0]).as_bytes(), 4000);
        assert!(saved > 200, "seed {seed}: only {saved} pieces were saved");
    }
}

#[test]
fn odd_and_damaged_answers_read_the_same() {
    for seed in 0..4000 {
        let rng = &mut Rng::with_seed(seed);
        let head = if rng.u8(..4) == 0 {
            pick(rng, &OTHER_HEADS)
        } else {
            CHUNKED
        };
        let chunks: String = (0..rng.usize(1..20)).map(|_| chunk(rng, true)).collect();
        let mut body = (chunks + pick(rng, &ENDS)).into_bytes();
        let (at, longest) = (rng.usize(..body.len()), [3, 40, 400, 4000][rng.usize(..4)]);
        match rng.u8(..4) {
            0 => body[at] = b"\r\n0f;x"[rng.usize(..6)],
            1 => body.truncate(at),
            _ => {}
        }
        play(rng, head, &body, longest);
    }
}

#[test]
fn the_smallest_chunks_have_room_for_the_joined_size() {
    let answer = format!("{CHUNKED}1\r\na\r\n1\r\nb\r\n0\r\n\r\n");
    assert_eq!(
        assert_joining_changes_nothing([answer.as_bytes()].into_iter()),
        1
    );
    for size in 1..answer.len() {
        assert_joining_changes_nothing(answer.as_bytes().chunks(size));
    }
}
