//! The functions that a profile can call.

use kubestage_openshift::CpuSet;

use super::processor;
use crate::Host;

pub(super) fn call(name: &str, args: &[&str], host: &dyn Host) -> Result<String, String> {
    let online = || host.online_cpus().map_err(|error| error.to_string());
    let pick = |condition: bool, yes: &str, no: &str| Ok(if condition { yes } else { no }.to_owned());
    match (name, args) {
        ("cpulist_unpack", _) => Ok(cpulist(args)?.to_unpacked()),
        ("cpulist_pack", _) => Ok(cpulist(args)?.to_string()),
        ("cpulist_invert", _) => Ok(online()?.difference(&cpulist(args)?).to_unpacked()),
        ("cpulist_online", _) => Ok(online()?.intersection(&cpulist(args)?).to_unpacked()),
        ("cpulist2hex", _) => Ok(cpulist(args)?.to_mask()),
        ("cpulist2hex_invert", _) => Ok(online()?.difference(&cpulist(args)?).to_mask()),
        ("hex2cpulist", [mask]) => Ok(CpuSet::from_mask(mask).map_err(|error| error.to_string())?.to_unpacked()),
        ("assertion", [claim, a, b]) if a != b => Err(format!("{claim:?} does not hold: {a:?} is not {b:?}")),
        ("assertion_non_equal", [claim, a, b]) if a == b => Err(format!("{claim:?} does not hold")),
        ("assertion" | "assertion_non_equal", [_, _, _]) => Ok(String::new()),
        ("regex_search_ternary", [subject, pattern, yes, no]) => pick(search(pattern, subject)?, yes, no),
        ("virt_check", [guest, metal]) => pick(is_virtual(host), guest, metal),
        ("lscpu_check", [_, _, ..]) => first_match(args, &processor::lscpu(host)),
        ("cpuinfo_check", [_, _, ..]) => first_match(args, &processor::cpuinfo(host)),
        ("intel_recommended_pstate", []) => Ok(processor::recommended_pstate(host).to_owned()),
        ("strip", _) => Ok(args.concat().trim().to_owned()),
        ("exec", [program, args @ ..]) => exec(program, args, host).map_err(|error| error.to_string()),
        _ => Err(format!("there is no such function with {} arguments", args.len())),
    }
}

pub(super) fn search(pattern: &str, subject: &str) -> Result<bool, String> {
    let regex = regex::Regex::new(pattern).map_err(|_| format!("{pattern:?} is not a supported regular expression"))?;
    Ok(regex.is_match(subject))
}

/// `args` are pairs of a pattern and its answer, and perhaps a last answer for a subject that matches none.
fn first_match(args: &[&str], subject: &str) -> Result<String, String> {
    let (pairs, fallback) = args.as_chunks();
    for [pattern, answer] in pairs {
        if search(&format!("(?m){pattern}"), subject)? {
            return Ok((*answer).to_owned());
        }
    }
    Ok(fallback.concat())
}

/// TuneD's lists are looser than the kernel's: they take spaces, `0x` masks, and `^` or `!` to leave CPUs out.
fn cpulist(args: &[&str]) -> Result<CpuSet, String> {
    let mut included = CpuSet::new();
    let mut excluded = CpuSet::new();
    for group in args.iter().flat_map(|arg| arg.trim_matches(['"', '\'', ' ']).split(",,")) {
        // A mask has commas of its own, so it runs to the end of its group.
        let (list, mask) = group.split_once("0x").unwrap_or((group, ""));
        included = included.union(&CpuSet::from_mask(mask).map_err(|error| error.to_string())?);
        for element in list.split(',').map(str::trim) {
            let (target, range) = match element.strip_prefix(['^', '!']) {
                Some(range) => (&mut excluded, range),
                None => (&mut included, element),
            };
            *target = target.union(&range.parse::<CpuSet>().map_err(|error| error.to_string())?);
        }
    }
    Ok(included.difference(&excluded))
}

fn is_virtual(host: &dyn Host) -> bool {
    processor::cpuinfo(host).split_whitespace().any(|flag| flag == "hypervisor")
}

/// `uname` and `cat` must describe the machine, not the container that the agent runs in.
fn exec(program: &str, args: &[&str], host: &dyn Host) -> std::io::Result<String> {
    let output = match (program.rsplit('/').next(), args) {
        (Some("uname"), ["-r"]) => host.kernel_release(),
        (Some("uname"), ["-m"]) => Ok(processor::architecture(host).to_owned()),
        (Some("cat"), [path]) => host.read_file(path),
        _ => host.exec(program, args),
    };
    Ok(output?.trim_end_matches('\n').to_owned())
}
