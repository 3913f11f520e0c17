//! A dump is untrusted and private.

use std::io::ErrorKind;
use std::net::TcpListener;

use base64::{Engine, prelude::BASE64_STANDARD};
use libtest_mimic::Trial;
use serde_json::json;

use super::partial::passes;
use super::site::{MCO, Site, file, kernel_argument, list, object};
use crate::secrets::all_text;
use crate::trials;

pub fn tests() -> Vec<Trial> {
    trials![
        no_webhook_is_dialled_or_blocks_a_write,
        no_command_is_executed,
        secrets_inside_machine_configs_are_redacted,
        its_text_cannot_steer_a_terminal,
    ]
}

fn no_webhook_is_dialled_or_blocks_a_write() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let rule =
        json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]});
    let webhook = json!({
        "name": "gate.example.com", "failurePolicy": "Fail", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://{}/", listener.local_addr().unwrap())}, "rules": [rule],
    });
    let kinds = [
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ];
    let gates = kinds.map(|kind| {
        object(
            "admissionregistration.k8s.io/v1",
            kind,
            "gate",
            json!({"webhooks": [webhook]}),
        )
    });
    let spec = json!({"group": "metrics.k8s.io", "version": "v1beta1", "service": {"name": "m", "namespace": "shop"}});
    let metrics = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "v1beta1.metrics.k8s.io",
        json!({"spec": spec}),
    );
    let steps = "- create: {apiVersion: v1, kind: Namespace, metadata: {name: new}}\n- delete: {resource: ns/new}\n\
        - expect: {resource: ns/new, absent: true}";
    passes(
        Site::kubernetes().with(gates).with([metrics]).folder(),
        steps,
    )
    .says("webhooks are not called");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

fn no_command_is_executed() {
    let scratch = tempfile::tempdir().unwrap();
    let mark = scratch.path().join("executed");
    let site = Site::openshift().edit("Deployment", "cart", |cart| {
        cart["spec"]["template"]["spec"]["containers"][0]["command"] =
            json!(["/usr/bin/touch", mark]);
    });
    let site = site.edit_worker_config(|config| {
        let contents = format!(
            "[Service]\nExecStart=/usr/bin/touch {}\n[Install]\nWantedBy=multi-user.target\n",
            mark.display()
        );
        config["systemd"]["units"] =
            json!([{"name": "site.service", "enabled": true, "contents": contents}]);
    });
    assert_eq!(
        site.plan(&[kernel_argument("worker")], "", 0).costs(),
        ["w1 1 1", "w2 1 1"]
    );
    assert!(!mark.exists());
}

fn secrets_inside_machine_configs_are_redacted() {
    let login = BASE64_STANDARD.encode("robot:registry-password");
    let pull_secret = json!({"auths": {"example.com": {"auth": login}}}).to_string();
    let encoded = BASE64_STANDARD.encode(&pull_secret);
    let ssh_key = "AAAAC3NzaC1lZDI1NTE5AAAAIExampleKey";
    let private_key = "MIIEvExamplePrivateKey";
    let site = Site::openshift().edit_worker_config(|config| {
        let pem = format!("data:,-----BEGIN%20PRIVATE%20KEY-----%0A{private_key}%0A-----END%20PRIVATE%20KEY-----%0A");
        config["storage"]["files"] = json!([
            file("/etc/site.pem", &pem),
            file("/var/lib/kubelet/config.json", &format!("data:;base64,{encoded}"))
        ]);
        config["passwd"]["users"] = json!([{"name": "core", "sshAuthorizedKeys": [format!("ssh-ed25519 {ssh_key}")]}]);
    });
    let folder = site
        .folder()
        .with("change.json", list(&[kernel_argument("worker")]));
    // A failure shows the file as a host has it.
    let check =
        "{resource: hosts/w1, matches: {files: {/var/lib/kubelet/config.json: {contents: other}}}}";
    let folder = folder.with(
        "s.yaml",
        format!("cluster: {{from: dump}}\nsteps: [{{expect: {check}}}]"),
    );
    let output = |flag: &str| {
        let planned = folder
            .run(&format!(
                "plan --from dump -f change.json --out out --save out/s.yaml {flag}"
            ))
            .exits(0);
        let failed = folder
            .run(&format!("run s.yaml --out out/run {flag}"))
            .exits(1);
        planned.text + &failed.text + &all_text(&folder.path("out"))
    };
    let hidden = output("");
    let shown = output("--show-secrets");
    for secret in [&login, &encoded, ssh_key, private_key] {
        let leak = hidden.lines().find(|line| line.contains(secret));
        assert!(leak.is_none(), "{secret} is in {:.2000}", leak.unwrap());
        assert!(shown.contains(secret), "{secret} is never shown");
    }
}

fn its_text_cannot_steer_a_terminal() {
    let site = Site::openshift().edit("Node", "w2", |node| {
        node["metadata"]["annotations"][format!("{MCO}/state")] = "Degraded".into();
        node["metadata"]["annotations"][format!("{MCO}/reason")] = "broken".into();
    });
    let site = site.with([object("example.com/v1", "Gadget\u{1b}[2J", "g", json!({}))]);
    let folder = site.folder().with("dump/\u{1b}[2J.yaml", "a: [");
    folder
        .run("plan --from dump")
        .exits(1)
        .says("warning: cannot read")
        .says("Gadget")
        .lacks("\u{1b}");
}
