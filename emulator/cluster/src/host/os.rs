//! The operating system that a machine boots: its image, kernel and kernel arguments.

use kubestage_openshift::machineconfig::MachineConfigSpec;

use crate::Release;
use crate::release::Fact;

/// What takes effect only at a boot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Deployment {
    /// The release that the image is from. It decides the kubelet's version, and the quirks of kubelet and runtime.
    pub release: Release,
    pub os_image: String,
    /// `default`, `realtime` or `64k-pages`.
    pub kernel_type: String,
    /// One word each.
    pub kernel_arguments: Vec<String>,
    pub extensions: Vec<String>,
}

impl Deployment {
    pub fn of(config: &MachineConfigSpec, release: &Release) -> Self {
        let words = config.kernel_arguments.iter().flat_map(|argument| argument.split_whitespace());
        Self {
            release: release.clone(),
            os_image: config.os_image_url.clone(),
            kernel_type: if config.kernel_type.is_empty() { "default" } else { &config.kernel_type }.to_owned(),
            kernel_arguments: words.map(str::to_owned).collect(),
            extensions: config.extensions.clone(),
        }
    }

    /// The values of the arguments `name=...`, in order.
    pub fn values<'a>(&'a self, name: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
        self.kernel_arguments.iter().filter_map(move |word| word.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn is_rhel9(&self) -> bool {
        self.release.is(Fact::RunsRhel9)
    }

    pub fn kernel_release(&self) -> String {
        let (version, realtime, platform) =
            if self.is_rhel9() { ("5.14.0-284", "rt14", "el9") } else { ("4.18.0-372", "rt7", "el8") };
        match self.kernel_type.as_str() {
            "realtime" => format!("{version}.{realtime}.{platform}.x86_64"),
            _ => format!("{version}.{platform}.x86_64"),
        }
    }

    pub fn cmdline(&self) -> String {
        let arguments: String = self.kernel_arguments.iter().flat_map(|word| [" ", word]).collect();
        format!("BOOT_IMAGE=/vmlinuz-{} root=LABEL=root rw{arguments}", self.kernel_release())
    }
}
