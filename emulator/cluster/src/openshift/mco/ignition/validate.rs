//! Ignition's own checks of a config, with its wording.
//!
//! The checks walk the JSON document and stop at the first problem, which they report with its
//! path, such as `$.storage.files.0.path`.
//!
//! Upstream: `coreos/ignition/v2/config/v3_5/types/config.go`, `storage.go`, `file.go`, `unit.go`.
//!
//! Differences: RAID and LUKS are checked only for repeated entries.

use std::ops::Range;

use kubestage_openshift::ignition::{File, UNIT_TYPES};
use serde_json::Value;

use super::{PATH_LISTS, identity, items};
use crate::openshift::units::syntax;

const URL_SCHEMES: [&str; 7] = ["data", "http", "https", "tftp", "gs", "s3", "arn"];
/// Each format, with the length of the longest label that it allows.
const FILESYSTEM_FORMATS: [(&str, usize); 6] = [
    ("ext4", 16),
    ("btrfs", 256),
    ("xfs", 12),
    ("swap", 15),
    ("vfat", 11),
    ("none", usize::MAX),
];
/// What a data URL must have as a percent escape, beside all that is not printable ASCII.
const ESCAPED_IN_DATA: &str = r##" "#<>[\]^`{|}"##;
const DUPLICATE: &str = "duplicate entry defined";

/// The first thing that is wrong, and where.
#[derive(Debug, thiserror::Error)]
#[error("error at {at}: {cause}")]
pub(in crate::openshift::mco) struct Problem {
    at: String,
    cause: String,
}

type Checked = Result<(), Problem>;

/// A value, and its path from the top of the config.
struct Field<'a> {
    value: &'a Value,
    at: String,
}

impl<'a> Field<'a> {
    fn field(&self, name: &str) -> Self {
        Self {
            value: &self.value[name],
            at: format!("{}.{name}", self.at),
        }
    }

    fn entries(&self) -> Vec<Self> {
        let entry = |(index, value)| Self {
            value,
            at: format!("{}.{index}", self.at),
        };
        items(self.value).iter().enumerate().map(entry).collect()
    }

    fn text(&self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    fn refuse_if(&self, is_wrong: bool, cause: &str) -> Checked {
        if is_wrong {
            Err(Problem {
                at: self.at.clone(),
                cause: cause.to_owned(),
            })
        } else {
            Ok(())
        }
    }
}

pub(super) fn check(config: &Value) -> Checked {
    let top = Field {
        value: config,
        at: "$".into(),
    };
    let storage = top.field("storage");
    let units = top.field("systemd").field("units").entries();
    units.iter().try_for_each(check_unit)?;
    check_paths(&storage, &units)?;
    for file in storage.field("files").entries() {
        let contents = file.field("contents");
        let overwrites_with_nothing =
            file.value["overwrite"] == true && contents.value["source"].is_null();
        file.field("overwrite").refuse_if(
            overwrites_with_nothing,
            "overwrite must be false if source is unspecified",
        )?;
        check_resource(&contents)?;
        file.field("append")
            .entries()
            .iter()
            .try_for_each(check_resource)?;
    }
    for link in storage.field("links").entries() {
        let target = link.field("target");
        target.refuse_if(target.text().is_empty(), "link target is required")?;
    }
    storage
        .field("disks")
        .entries()
        .iter()
        .try_for_each(check_disk)?;
    storage
        .field("filesystems")
        .entries()
        .iter()
        .try_for_each(check_filesystem)?;
    check_repeats("", &top)
}

fn check_unit(unit: &Field<'_>) -> Checked {
    let name = unit.field("name");
    let has_a_type = name
        .text()
        .rsplit_once('.')
        .is_some_and(|(_, suffix)| UNIT_TYPES.contains(&suffix));
    name.refuse_if(!has_a_type, "invalid systemd unit extension")?;
    check_unit_text(&unit.field("contents"))?;
    for dropin in unit.field("dropins").entries() {
        let name = dropin.field("name");
        name.refuse_if(
            !name.text().ends_with(".conf"),
            "invalid systemd drop-in extension",
        )?;
        check_unit_text(&dropin.field("contents"))?;
    }
    Ok(())
}

fn check_unit_text(contents: &Field<'_>) -> Checked {
    let problem = |error| Problem {
        at: contents.at.clone(),
        cause: format!("invalid unit content: {error}"),
    };
    syntax::parse(contents.text()).map(drop).map_err(problem)
}

/// Checks what files, directories and links have in common.
fn check_paths(storage: &Field<'_>, units: &[Field<'_>]) -> Checked {
    let unit_files: Vec<String> = units.iter().flat_map(|unit| files_of(unit.value)).collect();
    let links = storage.field("links").entries();
    let mut seen = Vec::new();
    for (list, kind) in PATH_LISTS.into_iter().zip(["directory", "file", "link"]) {
        for entry in storage.field(list).entries() {
            let path = entry.field("path");
            let mode = entry.field("mode");
            check_path(&path)?;
            let is_a_unit = unit_files.iter().any(|file| file == path.text());
            path.refuse_if(is_a_unit, "path conflicts with systemd unit or dropin")?;
            mode.refuse_if(
                mode.value
                    .as_i64()
                    .is_some_and(|mode| !(0..=0o7777).contains(&mode)),
                "illegal file mode",
            )?;
            for owner in [entry.field("user"), entry.field("group")] {
                let has_both =
                    !owner.value["id"].is_null() && !owner.field("name").text().is_empty();
                owner.refuse_if(has_both, "cannot set both id and name")?;
            }
            let leads_here = |link: &Field<'_>| {
                path.text()
                    .starts_with(&format!("{}/", link.field("path").text()))
            };
            entry.refuse_if(
                links.iter().any(leads_here),
                &format!("{kind} path includes link in config"),
            )?;
            entry.refuse_if(seen.contains(&path.text()), DUPLICATE)?;
            seen.push(path.text());
        }
    }
    Ok(())
}

/// The paths that a unit and its drop-ins are written to.
fn files_of(unit: &Value) -> Vec<String> {
    let name = |entry: &Value| entry["name"].as_str().unwrap_or_default().to_owned();
    let has_text = |entry: &&Value| {
        entry["contents"]
            .as_str()
            .is_some_and(|text| !text.is_empty())
    };
    let path = format!("/etc/systemd/system/{}", name(unit));
    let dropins = items(&unit["dropins"])
        .iter()
        .filter(has_text)
        .map(|dropin| format!("{path}.d/{}", name(dropin)));
    dropins
        .chain(has_text(&unit).then(|| path.clone()))
        .collect()
}

fn check_path(path: &Field<'_>) -> Checked {
    let text = path.text();
    path.refuse_if(text.is_empty(), "path not specified")?;
    path.refuse_if(!text.starts_with('/'), "path not absolute")?;
    let is_untidy = text != "/"
        && text
            .split('/')
            .skip(1)
            .any(|part| ["", ".", ".."].contains(&part));
    path.refuse_if(is_untidy, "path is not fully simplified")
}

fn check_resource(resource: &Field<'_>) -> Checked {
    let source = resource.field("source");
    let compression = resource.field("compression");
    compression.refuse_if(
        !["", "gzip"].contains(&compression.text()),
        "invalid compression method",
    )?;
    let has_a_scheme = source
        .text()
        .split_once(':')
        .is_some_and(|(scheme, _)| URL_SCHEMES.contains(&scheme));
    source.refuse_if(
        !source.text().is_empty() && !has_a_scheme,
        "invalid url scheme",
    )?;
    if source.text().starts_with("data:") {
        check_data_url(&source)?;
    }

    let hash = resource.field("verification").field("hash");
    if hash.value.is_null() {
        return Ok(());
    }
    hash.refuse_if(
        source.value.is_null(),
        "source must be specified if verification is specified",
    )?;
    match hash.text().split_once('-') {
        Some(("sha256", sum)) => hash.refuse_if(sum.len() != 64, "incorrect size for hash sum"),
        Some(("sha512", sum)) => hash.refuse_if(sum.len() != 128, "incorrect size for hash sum"),
        Some(_) => hash.refuse_if(true, "unrecognized hash function"),
        None => hash.refuse_if(true, "malformed hash specifier"),
    }
}

fn check_data_url(source: &Field<'_>) -> Checked {
    source.refuse_if(
        source.text().contains(|it: char| it.is_ascii_control()),
        "unable to parse url",
    )?;
    let Some((_, data)) = source.text().split_once(',') else {
        return source.refuse_if(true, "incomplete media type");
    };
    if let Some(character) = data
        .chars()
        .find(|it| !it.is_ascii() || ESCAPED_IN_DATA.contains(*it))
    {
        return source.refuse_if(
            true,
            &format!("invalid data character {character:?}, which needs a percent escape"),
        );
    }
    for escape in data.split('%').skip(1) {
        source.refuse_if(
            escape.len() < 2,
            "rfc2396: unexpected end of unescape sequence",
        )?;
        source.refuse_if(
            !escape
                .bytes()
                .take(2)
                .all(|digit| digit.is_ascii_hexdigit()),
            "rfc2396: invalid char in unescape sequence",
        )?;
    }
    let mut file = File::default();
    file.contents.source = Some(source.text().to_owned());
    source.refuse_if(file.bytes().is_err(), "illegal base64 data")
}

fn check_disk(disk: &Field<'_>) -> Checked {
    let device = disk.field("device");
    device.refuse_if(device.text().is_empty(), "disk device is required")?;
    check_path(&device)?;
    let mut taken: Vec<Range<i64>> = Vec::new();
    for partition in disk.field("partitions").entries() {
        // A start of 0 is wherever there is room, and a size of 0 is all the room that is left.
        let start = partition.value["startMiB"]
            .as_i64()
            .filter(|start| *start != 0);
        let Some((start, size)) = start.zip(partition.value["sizeMiB"].as_i64()) else {
            continue;
        };
        let own = start..start.saturating_add(size.max(1));
        partition.refuse_if(
            taken
                .iter()
                .any(|other| other.start < own.end && own.start < other.end),
            "partitions overlap",
        )?;
        taken.push(own);
    }
    Ok(())
}

fn check_filesystem(filesystem: &Field<'_>) -> Checked {
    check_path(&filesystem.field("device"))?;
    let format = filesystem.field("format");
    let label = filesystem.field("label");
    if format.text().is_empty() {
        let mut fields = filesystem.value.as_object().into_iter().flatten();
        let has_more =
            fields.any(|(name, value)| name != "device" && *value != "" && *value != false);
        let cause = "format cannot be empty when path, label, uuid, wipeFilesystem, options, or mountOptions is specified";
        return format.refuse_if(has_more, cause);
    }
    let Some((name, longest)) = FILESYSTEM_FORMATS
        .into_iter()
        .find(|(name, _)| *name == format.text())
    else {
        return format.refuse_if(true, "invalid filesystem format");
    };
    let cause =
        format!("filesystem labels cannot be longer than {longest} characters when using {name}");
    label.refuse_if(label.text().len() > longest, &cause)
}

/// No list under `place`, which is the field `name`, may have an entry twice.
fn check_repeats(name: &str, place: &Field<'_>) -> Checked {
    let mut seen = Vec::new();
    for entry in place.entries() {
        let own = identity(name, entry.value);
        entry.refuse_if(own.is_some_and(|own| seen.contains(&own)), DUPLICATE)?;
        seen.extend(own);
        check_repeats(name, &entry)?;
    }
    let mut fields = place
        .value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    fields.try_for_each(|field| check_repeats(field, &place.field(field)))
}
