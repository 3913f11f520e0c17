//! A dump reads the same in every container, and a damaged one gets a clear error.

use std::fs;
use std::io::{Cursor, Write};

use flate2::{Compression, write::GzEncoder};
use kubestage_dump::{Contents, Error, read};
use lzma_rust2::{XzOptions, XzWriter};
use serde_json::json;
use zip::{ZipWriter, write::SimpleFileOptions};

type Files = Vec<(&'static str, Vec<u8>)>;

fn pod(name: &str, version: u32) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, namespace: shop, uid: {name}, resourceVersion: '{version}'}}\n"
    )
}

/// Two image folders, in which the pod `a` is both alone and in a typed list.
fn must_gather() -> Files {
    let item = |name| json!({"metadata": {"name": name, "namespace": "shop", "uid": name, "resourceVersion": "1"}});
    let list = json!({"apiVersion": "v1", "kind": "PodList", "items": [item("a"), item("b")]});
    vec![
        (
            "one/namespaces/shop/core/pods.json",
            list.to_string().into(),
        ),
        ("one/namespaces/shop/pods/a/a.yaml", pod("a", 2).into()),
        (
            "one/namespaces/shop/pods/a/logs/current.log",
            pod("in-a-log", 1).into(),
        ),
        (
            "one/monitoring/rules.json",
            br#"{"status": "success"}"#.into(),
        ),
        (
            "two/c.yaml",
            format!("\u{feff}---\n---\n{}", pod("c", 1))
                .replace('\n', "\r\n")
                .into(),
        ),
    ]
}

fn tar(files: &Files) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        // The builder's own way would refuse a name that leaves the folder.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, bytes.as_slice()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = XzWriter::new(Vec::new(), XzOptions::with_preset(0)).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(files: &Files) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive
            .start_file(*name, SimpleFileOptions::default())
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn archives(files: &Files) -> [Vec<u8>; 4] {
    [tar(files), gzip(&tar(files)), xz(&tar(files)), zip(files)]
}

fn read_folder(files: &Files) -> Result<Contents, Error> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    read(folder.path())
}

/// Also sees that nothing is written beside the file, or above it.
fn read_file(bytes: &[u8]) -> Result<Contents, Error> {
    let top = tempfile::tempdir().unwrap();
    let folder = top.path().join("downloads");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("dump"), bytes).unwrap();
    let outcome = read(&folder.join("dump"));
    assert_eq!(
        [top.path(), &folder].map(|it| fs::read_dir(it).unwrap().count()),
        [1, 1]
    );
    outcome
}

fn names(contents: &Contents) -> Vec<&str> {
    contents
        .objects
        .iter()
        .map(|object| object["metadata"]["name"].as_str().unwrap())
        .collect()
}

#[test]
fn each_object_is_read_once_in_its_newest_version_and_no_log_is() {
    let contents = read_folder(&must_gather()).unwrap();
    assert_eq!(names(&contents), ["a", "b", "c"]);
    assert_eq!(contents.objects[0]["metadata"]["resourceVersion"], "2");
    assert_eq!(contents.objects[1]["kind"], "Pod");
    assert!(contents.warnings.is_empty(), "{:?}", contents.warnings);
}

#[test]
fn an_archive_reads_like_its_folder_whatever_it_is_called() {
    let expected = read_folder(&must_gather()).unwrap().objects;
    for archive in archives(&must_gather()) {
        assert_eq!(read_file(&archive).unwrap().objects, expected);
    }
}

#[test]
fn the_output_of_kubectl_is_a_dump_in_any_encoding_that_a_shell_gives_it() {
    let text = "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Node, metadata: {name: one}}\n";
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [text.into(), gzip(text.as_bytes()), utf16] {
        assert_eq!(names(&read_file(&bytes).unwrap()), ["one"]);
    }
}

#[test]
fn an_archive_that_is_cut_anywhere_is_refused() {
    for archive in archives(&must_gather()) {
        // Each of the files and the end mark of a tar start at a multiple of 512.
        for length in (512..archive.len())
            .step_by(512)
            .chain([archive.len() / 2, archive.len() - 1])
        {
            let outcome = read_file(&archive[..length]);
            assert!(
                matches!(outcome, Err(Error::Damaged(_))),
                "{length} of {}: {outcome:?}",
                archive.len()
            );
        }
    }
}

#[test]
fn a_member_that_leaves_the_folder_is_only_read() {
    for archive in archives(&vec![("../outside.yaml", pod("a", 1).into())]) {
        assert_eq!(names(&read_file(&archive).unwrap()), ["a"]);
    }
}

#[test]
#[cfg(unix)]
fn a_link_is_not_followed() {
    let top = tempfile::tempdir().unwrap();
    let dump = top.path().join("dump");
    fs::create_dir(&dump).unwrap();
    fs::write(dump.join("a.yaml"), pod("a", 1)).unwrap();
    fs::write(top.path().join("private.yaml"), pod("private", 1)).unwrap();
    std::os::unix::fs::symlink("../private.yaml", dump.join("file.yaml")).unwrap();
    std::os::unix::fs::symlink("..", dump.join("folder")).unwrap();
    assert_eq!(names(&read(&dump).unwrap()), ["a"]);
}

#[test]
fn an_unreadable_file_gets_a_warning_that_does_not_quote_it() {
    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        bomb += &format!(
            "a{level}: &a{level} [{}]\n",
            vec![format!("*a{}", level - 1); 9].join(", ")
        );
    }
    let mut files = must_gather();
    files.extend([
        ("two/bad.yaml", "a: b\npassword: [hunter2\n".into()),
        ("two/bomb.yaml", bomb.into()),
    ]);
    let contents = read_folder(&files).unwrap();
    assert_eq!(names(&contents), ["a", "b", "c"]);
    let [bad, bomb] = &contents.warnings[..] else {
        panic!("{:?}", contents.warnings)
    };
    assert!(
        bad.starts_with("cannot read two/bad.yaml: invalid YAML at line")
            && !bad.contains("hunter2"),
        "{bad}"
    );
    assert!(bomb.starts_with("cannot read two/bomb.yaml: "), "{bomb}");
}

#[test]
fn what_is_no_dump_of_one_cluster_is_refused() {
    let refusal = |files: Files| read_folder(&files).unwrap_err();
    assert!(matches!(
        refusal(vec![("notes.txt", "text".into())]),
        Error::NoObjects(None)
    ));
    let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
    assert!(matches!(
        refusal(vec![("a.yaml", manifest.into())]),
        Error::OnlyManifests
    ));
    let system = |uid| {
        format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: kube-system, uid: {uid}}}}}")
    };
    let two = refusal(vec![
        ("a.yaml", system("one").into()),
        ("b.yaml", system("two").into()),
    ]);
    assert_eq!(
        two.to_string(),
        "it holds dumps of two clusters, in a.yaml and in b.yaml"
    );
}
