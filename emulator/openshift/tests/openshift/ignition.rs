//! Reading Ignition configs.

use kubestage_openshift::ignition::Config;
use serde_json::{Value, json};

fn with_file(file: Value) -> Value {
    json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}})
}

#[test]
fn data_urls_decode_in_each_encoding() {
    for contents in [
        json!({"source": "data:,a%20b"}),
        json!({"source": "data:text/plain;charset=utf-8;base64,YSBi"}),
        json!({"source": "data:;base64,H4sIAAAAAAAAA0tUSAIA01xsgAMAAAA=", "compression": "gzip"}),
    ] {
        let config =
            Config::parse(&with_file(json!({"path": "/etc/a", "contents": contents}))).unwrap();
        assert_eq!(config.file("/etc/a").unwrap().text().unwrap(), "a b");
    }
}

#[test]
fn unknown_sections_survive_a_round_trip() {
    let document =
        json!({"ignition": {"version": "3.4.0"}, "storage": {"disks": [{"device": "/dev/sdb"}]}});
    assert_eq!(Config::parse(&document).unwrap().to_value(), document);
}

#[test]
fn version_two_reads_like_version_three() {
    let config = Config::parse(&json!({
        "ignition": {"version": "2.2.0"},
        "storage": {"files": [{"filesystem": "root", "path": "/etc/a", "append": false}]},
        "systemd": {"units": [{"name": "a.service", "enable": true, "dropins": null}]},
    }))
    .unwrap();
    assert!(config.storage.files[0].other.is_empty());
    assert_eq!(config.systemd.units[0].enabled, Some(true));
}

#[test]
fn errors_name_the_file_or_field() {
    let error = |document: Value| Config::parse(&document).unwrap_err().to_string();
    assert_eq!(
        error(with_file(json!({"path": "etc/a"}))),
        r#"file "etc/a": path not absolute"#
    );
    assert!(
        error(with_file(json!({"path": "/a", "mode": "0644"})))
            .starts_with("storage.files[0].mode: ")
    );
    assert!(
        error(json!({"ignition": {"version": "9.0.0"}})).starts_with(r#"unknown version "9.0.0""#)
    );
}
