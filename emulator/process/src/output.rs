//! What a program prints, line by line and within bounds.
//!
//! Standard output and error share one pipe. Lines are read from it under an allowance of bytes
//! that refills with time, a token bucket. When the allowance is used up, reading pauses, the pipe
//! fills, and the program blocks.

use std::time::Duration;

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::unix::pipe,
    time::Instant,
};

use crate::wake::WakeFlag;

/// A longer line is cut into pieces, as container runtimes do.
const LONGEST_LINE: u64 = 16 << 10;
/// A program may print this much at once, and then [`BYTES_PER_SECOND`]. Beyond that it is made to
/// wait, because on virtual time a program that only prints would never let the clock move.
const BURST: f64 = (8 << 20) as f64;
const BYTES_PER_SECOND: f64 = (64 << 10) as f64;
/// Short lines count as this long, since the cost is mostly by the line.
const SHORTEST_LINE: usize = 128;

/// The standard output and error of a program, together. Unless it is read, the program soon
/// blocks.
pub(crate) struct Output {
    pipe: BufReader<pipe::Receiver>,
    wake_flag: WakeFlag,
    line: Vec<u8>,
    /// The bytes that may still be read without a pause, as of `counted_at`.
    allowance: f64,
    counted_at: Instant,
}

impl Output {
    pub(crate) fn new(pipe: pipe::Receiver, wake_flag: WakeFlag) -> Self {
        Self {
            pipe: BufReader::new(pipe),
            wake_flag,
            line: Vec::new(),
            allowance: BURST,
            counted_at: Instant::now(),
        }
    }

    /// Hands each line to `log`, until the program's `end` has come and its last line has been
    /// read.
    pub async fn follow_until<T>(
        &mut self,
        end: impl Future<Output = T>,
        mut log: impl FnMut(&str),
    ) -> T {
        let mut end = std::pin::pin!(end);
        let ended = loop {
            tokio::select! {
                biased;
                Some(line) = self.next_line() => log(&line),
                ended = &mut end => break ended,
            }
        };
        // The last lines tell why it ended, so they are not held back.
        self.allowance = self.allowance.max(BURST / 2.0);
        // What an `exec` has left running may hold the pipe open for ever.
        while let Ok(Some(line)) =
            tokio::time::timeout(Duration::from_millis(2), self.next_line()).await
        {
            log(&line);
        }
        ended
    }

    /// The next line, without its end, or nothing once every writer is gone. This is cancel safe.
    async fn next_line(&mut self) -> Option<String> {
        if self.allowance < 0.0 {
            tokio::time::sleep_until(self.counted_at + Duration::from_secs(1)).await;
        }
        let room = LONGEST_LINE - self.line.len() as u64;
        (&mut self.pipe)
            .take(room)
            .read_until(b'\n', &mut self.line)
            .await
            .ok()?;
        if self.line.is_empty() {
            return None;
        }
        // The program may have been waiting for room in the pipe.
        self.wake_flag.raise();
        let earned = self.counted_at.elapsed().as_secs_f64() * BYTES_PER_SECOND;
        self.allowance =
            (self.allowance + earned).min(BURST) - self.line.len().max(SHORTEST_LINE) as f64;
        self.counted_at = Instant::now();
        let text = String::from_utf8_lossy(&self.line)
            .trim_end_matches(['\n', '\r'])
            .to_owned();
        self.line.clear();
        Some(text)
    }
}
