//! The functions that a profile can call, as in `${f:cpulist_invert:2-3}`.
//!
//! Most convert lists of CPUs, or choose a value by the machine's kernel or processor. They learn
//! about the machine only through the [`Host`].
//!
//! Upstream: `redhat-performance/tuned/tuned/profiles/functions/function_cpulist_invert.py`, and
//! likewise `function_<name>.py` for each other function.
//!
//! Differences: only the functions in [`call`] exist, and regular expressions are those of Rust's
//! `regex`, not of Python.

use kubestage_openshift::{CpuSet, CpuSetError};

use super::processor;
use crate::Host;

/// Why a function gives no value.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("there is no such function with {0} arguments")]
    Unknown(usize),
    #[error("{claim:?} does not hold: {left:?} is not {right:?}")]
    NotEqual {
        claim: String,
        left: String,
        right: String,
    },
    #[error("{0:?} does not hold")]
    Equal(String),
    #[error("{0:?} is not a supported regular expression")]
    Pattern(String),
    #[error(transparent)]
    Cpus(#[from] CpuSetError),
    #[error(transparent)]
    Host(#[from] std::io::Error),
}

pub(super) fn call(name: &str, args: &[&str], host: &dyn Host) -> Result<String, Error> {
    let online = || host.online_cpus();
    let pick =
        |condition: bool, yes: &str, no: &str| Ok(if condition { yes } else { no }.to_owned());
    match (name, args) {
        ("cpulist_unpack", _) => Ok(cpulist(args)?.to_unpacked()),
        ("cpulist_pack", _) => Ok(cpulist(args)?.to_string()),
        ("cpulist_invert", _) => Ok(online()?.difference(&cpulist(args)?).to_unpacked()),
        ("cpulist_online", _) => Ok(online()?.intersection(&cpulist(args)?).to_unpacked()),
        ("cpulist2hex", _) => Ok(cpulist(args)?.to_mask()),
        ("cpulist2hex_invert", _) => Ok(online()?.difference(&cpulist(args)?).to_mask()),
        ("hex2cpulist", [mask]) => Ok(CpuSet::from_mask(mask)?.to_unpacked()),
        ("assertion", &[claim, left, right]) if left != right => Err(Error::NotEqual {
            claim: claim.into(),
            left: left.into(),
            right: right.into(),
        }),
        ("assertion_non_equal", &[claim, left, right]) if left == right => {
            Err(Error::Equal(claim.into()))
        }
        ("assertion" | "assertion_non_equal", [_, _, _]) => Ok(String::new()),
        ("regex_search_ternary", [subject, pattern, yes, no]) => {
            pick(search(pattern, subject)?, yes, no)
        }
        ("virt_check", [guest, metal]) => pick(is_virtual(host), guest, metal),
        ("lscpu_check", [_, _, ..]) => first_match(args, &processor::lscpu(host)),
        ("cpuinfo_check", [_, _, ..]) => first_match(args, &processor::cpuinfo(host)),
        ("intel_recommended_pstate", []) => Ok(processor::recommended_pstate(host).to_owned()),
        ("strip", _) => Ok(args.concat().trim().to_owned()),
        ("exec", [program, args @ ..]) => Ok(exec(program, args, host)?),
        _ => Err(Error::Unknown(args.len())),
    }
}

pub(super) fn search(pattern: &str, subject: &str) -> Result<bool, Error> {
    let regex = regex::Regex::new(pattern).map_err(|_| Error::Pattern(pattern.to_owned()))?;
    Ok(regex.is_match(subject))
}

/// `args` are pairs of a pattern and its answer, and perhaps a last answer for a subject that
/// matches none.
fn first_match(args: &[&str], subject: &str) -> Result<String, Error> {
    let (pairs, fallback) = args.as_chunks();
    for [pattern, answer] in pairs {
        if search(&format!("(?m){pattern}"), subject)? {
            return Ok((*answer).to_owned());
        }
    }
    Ok(fallback.concat())
}

/// TuneD's lists are looser than the kernel's: they take spaces, `0x` masks, and `^` or `!` to
/// leave CPUs out.
fn cpulist(args: &[&str]) -> Result<CpuSet, Error> {
    let mut included = CpuSet::new();
    let mut excluded = CpuSet::new();
    for group in args
        .iter()
        .flat_map(|arg| arg.trim_matches(['"', '\'', ' ']).split(",,"))
    {
        // A mask has commas of its own, so it runs to the end of its group.
        let (list, mask) = group.split_once("0x").unwrap_or((group, ""));
        included = included.union(&CpuSet::from_mask(mask)?);
        for element in list.split(',').map(str::trim) {
            let (target, range) = match element.strip_prefix(['^', '!']) {
                Some(range) => (&mut excluded, range),
                None => (&mut included, element),
            };
            *target = target.union(&range.parse()?);
        }
    }
    Ok(included.difference(&excluded))
}

fn is_virtual(host: &dyn Host) -> bool {
    processor::cpuinfo(host)
        .split_whitespace()
        .any(|flag| flag == "hypervisor")
}

/// Runs a program. `uname` and `cat` are answered from the host, because they must describe the
/// machine and not the agent's container.
fn exec(program: &str, args: &[&str], host: &dyn Host) -> std::io::Result<String> {
    let output = match (program.rsplit('/').next(), args) {
        (Some("uname"), ["-r"]) => host.kernel_release(),
        (Some("uname"), ["-m"]) => Ok(processor::architecture(host).to_owned()),
        (Some("cat"), [path]) => host.read_file(path),
        _ => host.exec(program, args),
    };
    Ok(output?.trim_end_matches('\n').to_owned())
}
