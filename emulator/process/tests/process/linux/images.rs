//! Unpacking images: in both layouts, when they are broken, and when their entries try to lead out
//! of the folder.
//!
//! The archives are built in memory, so no container tool is needed.

use std::{fs, io::Write, path::Path};

use kubestage_process::{Image, ImageError};
use libtest_mimic::Trial;
use serde_json::json;
use tar::EntryType;

use super::trials;

pub fn trials() -> Vec<Trial> {
    trials![
        layers_replace_and_remove_what_is_under_them,
        an_oci_layout_gives_the_image_of_this_machine,
        no_entry_is_written_outside_the_folder,
        a_broken_archive_names_its_fault,
    ]
}

enum Entry<'a> {
    File(&'a [u8]),
    Link(&'a str),
    HardLink(&'a str),
}

/// Names go into the header as they are, since the crate's own setters refuse `..`.
fn tar(entries: &[(&str, Entry<'_>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, entry) in entries {
        let (kind, contents, link) = match *entry {
            Entry::File(contents) => (EntryType::Regular, contents, ""),
            Entry::Link(to) => (EntryType::Symlink, &[][..], to),
            Entry::HardLink(to) => (EntryType::Link, &[][..], to),
        };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(kind);
        header.set_size(contents.len() as u64);
        header.set_mode(0o755);
        header.set_cksum();
        builder.append(&header, contents).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

const CONFIG: &[u8] =
    br#"{"config": {"Entrypoint": ["/app"], "Cmd": null, "Env": ["A=b=c"], "User": "app"}}"#;

/// What `docker save` writes, with two layers.
fn saved(lower: &[u8], upper: &[u8]) -> Vec<u8> {
    let manifest =
        br#"[{"Config": "c.json", "RepoTags": ["a:1"], "Layers": ["1/layer.tar", "2/layer.tar"]}]"#;
    let files = [
        ("1/layer.tar", lower),
        ("2/layer.tar", upper),
        ("c.json", CONFIG),
        ("manifest.json", manifest),
    ];
    tar(&files.map(|(name, contents)| (name, Entry::File(contents))))
}

fn unpack(archive: &[u8], folder: &Path) -> Result<Image, ImageError> {
    fs::write(folder.join("image.tar"), archive).unwrap();
    Image::unpack(&folder.join("image.tar"), &folder.join("root"))
}

fn layers_replace_and_remove_what_is_under_them() {
    let old = || Entry::File(b"old");
    let passwd = Entry::File(b"root:x:0:0::/:\napp:x:1001:7::/:\n");
    let lower = [
        ("./a", old()),
        ("b", old()),
        ("c/old", old()),
        ("var/run", Entry::Link("/run")),
        ("etc/passwd", passwd),
    ];
    let new = || Entry::File(b"new");
    let gone = || Entry::File(b"");
    let upper = [
        ("a", new()),
        (".wh.b", gone()),
        ("c/new", new()),
        ("c/.wh..wh..opq", gone()),
        ("var/run/x", new()),
    ];
    let folder = tempfile::tempdir().unwrap();
    let image = unpack(
        &gzip(&saved(&tar(&lower), &gzip(&tar(&upper)))),
        folder.path(),
    )
    .unwrap();
    let read = |path| {
        image
            .root
            .read(path)
            .ok()
            .map(|bytes| String::from_utf8(bytes).unwrap())
    };
    assert_eq!(["b", "c/old"].map(read), [None, None]);
    assert_eq!(
        ["a", "c/new", "run/x"].map(|path| read(path).unwrap()),
        ["new"; 3]
    );
    assert_eq!(
        (&image.entrypoint[..], &image.env[..]),
        (&["/app".to_owned()][..], &[("A".into(), "b=c".into())][..])
    );
    assert_eq!(image.user_and_group().unwrap(), (1001, 7));
}

fn an_oci_layout_gives_the_image_of_this_machine() {
    let digest = |letter: &str| letter.repeat(64);
    let part = |kind: &str, letter: &str| json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": format!("sha256:{}", digest(letter)), "size": 1});
    let mut other = part("manifest.v1+json", "f");
    other["platform"] = json!({"architecture": "s390x", "os": "linux"});
    let index = json!({"schemaVersion": 2, "manifests": [part("index.v1+json", "a")]}).to_string();
    let inner = json!({"schemaVersion": 2, "manifests": [other, part("manifest.v1+json", "b")]})
        .to_string();
    let manifest = json!({"schemaVersion": 2, "config": part("config.v1+json", "c"), "layers": [part("layer.v1.tar+zstd", "d")]});
    let layer = tar(&[("app", Entry::File(b"it"))]);
    let layer =
        ruzstd::encoding::compress_to_vec(&layer[..], ruzstd::encoding::CompressionLevel::Fastest);

    let folder = tempfile::tempdir().unwrap();
    let blobs = folder.path().join("layout/blobs/sha256");
    fs::create_dir_all(&blobs).unwrap();
    fs::write(folder.path().join("layout/index.json"), index).unwrap();
    for (letter, blob) in [
        ("a", inner.as_bytes()),
        ("b", manifest.to_string().as_bytes()),
        ("c", CONFIG),
        ("d", &layer),
    ] {
        fs::write(blobs.join(digest(letter)), blob).unwrap();
    }
    let image = Image::unpack(&folder.path().join("layout"), &folder.path().join("root")).unwrap();
    assert_eq!(image.root.read("app").unwrap(), b"it");
}

fn no_entry_is_written_outside_the_folder() {
    let outside = tempfile::tempdir().unwrap();
    let path = outside.path().to_str().unwrap();
    let kept = format!("{path}/kept");
    fs::write(&kept, "kept").unwrap();
    let bad = || Entry::File(b"bad");
    let climbing = format!("../../../../../..{path}");
    let attempts = [
        (vec![(kept.as_str(), bad())], true),
        (
            vec![
                ("out", Entry::Link(path)),
                ("out/kept", bad()),
                ("out/new", bad()),
            ],
            true,
        ),
        (
            vec![("out", Entry::Link(&climbing)), ("out/.wh.kept", bad())],
            true,
        ),
        (vec![("out", Entry::Link(&kept)), ("out", bad())], true),
        (vec![("out", Entry::HardLink(&kept))], false),
        (vec![("../new", bad())], false),
        (vec![(".wh...", bad())], false),
    ];
    for (entries, is_accepted) in attempts {
        let folder = tempfile::tempdir().unwrap();
        let unpacked = unpack(&saved(&tar(&entries), &tar(&[])), folder.path());
        assert_eq!(
            unpacked.is_ok(),
            is_accepted,
            "{}: {unpacked:?}",
            entries[0].0
        );
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        assert_eq!(fs::read_dir(path).unwrap().count(), 1);
        assert_eq!(fs::read(&kept).unwrap(), b"kept");
    }
}

fn a_broken_archive_names_its_fault() {
    let layer = tar(&[("app", Entry::File(&[7; 5000]))]);
    let cases = [
        (b"not a tar at all".repeat(100), "it is not a tar"),
        (layer.clone(), "neither manifest.json nor index.json"),
        (
            saved(&layer, &layer[..2000]),
            "2/layer.tar in it: /app: it is cut short",
        ),
        (
            saved(&layer, &layer)[..3000].to_vec(),
            "/1/layer.tar: it is cut short",
        ),
        (
            tar(&[("manifest.json", Entry::File(b"{"))]),
            "manifest.json in it: ",
        ),
        (
            tar(&[("manifest.json", Entry::File(b"[]"))]),
            "it holds 0 images",
        ),
    ];
    for (archive, expected) in cases {
        let error = unpack(&archive, tempfile::tempdir().unwrap().path())
            .unwrap_err()
            .to_string();
        assert!(error.contains(expected), "{error}");
    }
}
