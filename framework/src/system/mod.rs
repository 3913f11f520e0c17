//! What the framework needs of the machine that it runs on: the terminal, signals, shell words and
//! kubeconfig files.
//!
//! It is the lowest layer, and knows nothing of scenarios or clusters.

mod interrupt;
pub(crate) mod kubeconfig;
mod terminal;

pub(crate) use interrupt::Interrupt;
pub(crate) use terminal::{complain, printable, say, say_styled, table, warn};

/// The environment variable that makes this program the worker of one run. It names the folder of
/// the job and its outcome.
pub(crate) const WORKER_VARIABLE: &str = "KUBESTAGE_WORKER";

/// `word` as a POSIX shell reads it back. An `=` needs no quotes in an argument, so `--filter=a`
/// stays as people type it.
pub(crate) fn quoted(word: &str) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |part| quoter.quote(part).expect("only a NUL could be refused");
    match word.split_once('=') {
        Some((name, value)) => format!("{}={}", quote(name), quote(value)),
        None => quote(word).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn a_quoted_word_reads_back_as_one_word() {
        for word in ["", "a b", "it's", "$(reboot)", "--filter=a b=c", "=", "*"] {
            assert_eq!(shlex::split(&quoted(word)).unwrap(), [word]);
        }
        assert_eq!(quoted("--filter=day0/a-b"), "--filter=day0/a-b");
    }
}
