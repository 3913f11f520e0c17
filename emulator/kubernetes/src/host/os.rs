//! The operating system that a machine boots: its image, kernel and kernel arguments.
//!
//! A [`Deployment`] is named after rpm-ostree's, and has nothing to do with the workload kind. A
//! platform stages one on a machine, and it takes effect at the next boot.

use std::sync::Arc;

use crate::Distribution;

/// What takes effect only at a boot.
#[derive(Clone, Debug)]
pub struct Deployment {
    /// What the image is from. It decides the kubelet's version, and the flaws of kubelet and
    /// runtime.
    pub distribution: Arc<dyn Distribution>,
    /// Where the image was pulled from. It is empty for the stock one.
    pub os_image: String,
    /// `default`, `realtime` or `64k-pages`.
    pub kernel_type: String,
    /// The arguments, one word in each.
    pub kernel_arguments: Vec<String>,
}

impl Deployment {
    /// The image as `distribution` ships it.
    pub fn stock(distribution: Arc<dyn Distribution>) -> Self {
        Self {
            distribution,
            os_image: String::new(),
            kernel_type: "default".to_owned(),
            kernel_arguments: Vec::new(),
        }
    }

    /// The same with these kernel arguments, each of which may be several words.
    pub fn with_arguments(self, arguments: &[impl AsRef<str>]) -> Self {
        let words = arguments
            .iter()
            .flat_map(|argument| argument.as_ref().split_whitespace());
        Self {
            kernel_arguments: words.map(str::to_owned).collect(),
            ..self
        }
    }

    /// The values of the arguments `name=...`, in order.
    pub fn values<'a>(&'a self, name: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
        self.kernel_arguments
            .iter()
            .filter_map(move |word| word.strip_prefix(name)?.strip_prefix('='))
    }
}
