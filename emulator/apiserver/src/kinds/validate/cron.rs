//! The schedules of cron jobs.

/// The lowest and highest value of each field, and the names of its values.
const FIELDS: [(u32, u32, &[&str]); 5] = [
    (0, 59, &[]),
    (0, 23, &[]),
    (1, 31, &[]),
    (1, 12, &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]),
    (0, 6, &["sun", "mon", "tue", "wed", "thu", "fri", "sat"]),
];

pub(super) fn check(schedule: &str) -> Result<(), String> {
    let schedule =
        if schedule.contains("TZ=") { schedule.split_once(' ').map_or("", |(_, rest)| rest) } else { schedule };
    if schedule.starts_with('@') {
        let named =
            ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"].contains(&schedule);
        let periodic = schedule.strip_prefix("@every ").and_then(crate::golang::time::parse_duration).is_some();
        return if named || periodic { Ok(()) } else { Err(format!("unrecognized descriptor: {schedule}")) };
    }
    let fields: Vec<_> = schedule.split_whitespace().collect();
    if fields.len() != FIELDS.len() {
        return Err(format!("expected exactly 5 fields, found {}: [{}]", fields.len(), fields.join(" ")));
    }
    fields
        .iter()
        .zip(FIELDS)
        .try_for_each(|(field, bounds)| field.split_terminator(',').try_for_each(|term| range(term, bounds)))
}

fn range(term: &str, (lowest, highest, names): (u32, u32, &[&str])) -> Result<(), String> {
    let number = |text: &str| {
        text.parse::<u32>()
            .map_err(|_| format!("failed to parse int from {text}: strconv.Atoi: parsing {text:?}: invalid syntax"))
    };
    let value = |text: &str| {
        (lowest..)
            .zip(names)
            .find(|(_, name)| name.eq_ignore_ascii_case(text))
            .map_or_else(|| number(text), |(value, _)| Ok(value))
    };
    let (span, step) = term.split_once('/').unwrap_or((term, "1"));
    let (start, end) = match span.split_once('-') {
        _ if span == "*" || span == "?" => (lowest, highest),
        Some((start, end)) => (value(start)?, value(end)?),
        None => (value(span)?, if term.contains('/') { highest } else { value(span)? }),
    };
    Err(match number(step)? {
        _ if start < lowest => format!("beginning of range ({start}) below minimum ({lowest}): {term}"),
        _ if end > highest => format!("end of range ({end}) above maximum ({highest}): {term}"),
        _ if start > end => format!("beginning of range ({start}) beyond end of range ({end}): {term}"),
        0 => format!("step of range should be a positive number: {term}"),
        _ => return Ok(()),
    })
}
