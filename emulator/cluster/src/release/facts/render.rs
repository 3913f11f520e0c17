//! Facts of how the Machine Config Operator generates MachineConfigs and merges them.
//!
//! They are grouped by subject: cgroups, Ignition and the merge, the kubelet, reservations and
//! CRI-O, registries, refused changes, and extensions. Paths and pull requests are those of
//! openshift/machine-config-operator.

use super::{Fact, between, since, until};

impl Fact {
    /// An unset `cgroupMode` means v1, and is written down as that.
    /// Source: `pkg/controller/kubelet-config/kubelet_config_nodes.go`.
    pub const PINS_CGROUP_V1: Self = between(13, 13);
    /// An unset `cgroupMode` means v2. Source: `helpers.go`, in the same folder.
    pub const DEFAULTS_TO_CGROUP_V2: Self = since(14);
    /// `cgroupMode: v1` is refused. The source is the same, and `config/v1/types_node.go` of
    /// openshift/api.
    pub const LACKS_CGROUP_V1: Self = since(19);
    /// The kernel arguments of cgroup v2 have one for `psi`. The source is the same `helpers.go`.
    pub const SWITCHES_PRESSURE_STALLS: Self = until(20);
    /// That argument is `psi=0`, and not `psi=1`. Source: pull request 4470.
    pub const TURNS_PRESSURE_STALLS_OFF: Self = since(17).backported_to(&[(16, 7)]);

    /// Ignition 3.3 and 3.4 are read. Source: `IgnParseWrapper` in
    /// `pkg/controller/common/helpers.go`.
    pub const READS_IGNITION_3_4: Self = since(13);
    /// Generated and rendered configs have Ignition 3.4, and not 3.2. Source: `NewIgnConfig`, in
    /// the same file.
    pub const WRITES_IGNITION_3_4: Self = since(14);
    /// Ignition 3.5 is read and written. The sources are the same.
    pub const KNOWS_IGNITION_3_5: Self = since(19);
    /// A file's mode may not exceed 0777. Source: `ValidateIgnition`, in the same file.
    pub const LIMITS_FILE_MODES: Self = since(10);
    /// There is the kernel type `64k-pages`. Source: `ValidateMachineConfig`, in the same file.
    pub const HAS_64K_KERNEL: Self = since(15);
    /// The render controller refuses an unknown extension. The source is the same.
    pub const CONTROLLER_CHECKS_EXTENSIONS: Self = since(18).backported_to(&[(16, 37), (17, 18)]);
    /// Configs with the role `worker` are merged before all others. Source: `MergeMachineConfigs`,
    /// in the same file.
    pub const MERGES_WORKER_CONFIGS_FIRST: Self = since(15);
    /// A kernel argument that comes twice is kept twice. The source is the same.
    pub const KEEPS_REPEATED_ARGUMENTS: Self = since(14);
    /// A file does not inherit the compression of the one that it replaces. Source: pull
    /// request 5006.
    pub const FILES_HAVE_THEIR_OWN_COMPRESSION: Self = since(20);
    /// A rendered config says when its OS image is not the release's.
    /// Source: `pkg/controller/render/render_controller.go`.
    pub const MARKS_OVERRIDDEN_OS_IMAGES: Self = since(12);
    /// A pool is rendered only while its KubeletConfigs and ContainerRuntimeConfigs all have
    /// `Success`. Source: pull request 4727.
    pub const RENDER_WAITS_FOR_GENERATORS: Self =
        since(18).backported_to(&[(14, 45), (15, 44), (16, 31), (17, 12)]);
    /// Of several pools with one name, the bootstrap keeps the user's last. Source: pull
    /// request 5518.
    pub const BOOTSTRAP_KEEPS_ONE_POOL_OF_A_NAME: Self = since(22);

    /// A file on the node lets the kubelet align CPUs by cache, while that option is alpha.
    /// Source: `pkg/kubelet/llcalign/llcalign.go` in openshift/kubernetes.
    pub const HAS_SWITCH_FOR_CACHE_ALIGNMENT: Self = since(18);
    /// The stock `kubelet.conf` has `protectKernelDefaults`. Source:
    /// `templates/worker/01-worker-kubelet`.
    pub const PROTECTS_KERNEL_DEFAULTS: Self = since(13);
    /// The stock `kubelet.conf` has `enableSystemLogQuery`. The source is the same.
    pub const SERVES_SYSTEM_LOGS: Self = since(14);
    /// The stock `kubelet.conf` has the settings for swap, and a KubeletConfig may not set them.
    /// The source is the same, and `pkg/controller/kubelet-config/helpers.go`.
    pub const OWNS_SWAP_SETTINGS: Self = since(21);
    /// The stock `kubelet.conf` limits the system's daemons to the CPU that is reserved for them.
    /// The sources are the same.
    pub const ENFORCES_SYSTEM_RESERVATION: Self = since(22);
    /// A generated `kubelet.conf` is YAML, and not JSON. Source: the same `helpers.go`.
    pub const WRITES_KUBELET_CONF_AS_YAML: Self = since(17);
    /// A number in a KubeletConfig counts as text where text is due, as the decoder falls back to
    /// YAML. Source: `pkg/util/yaml/decoder.go` of the vendored kubernetes/apimachinery.
    pub const READS_NUMBERS_AS_KUBELET_TEXT: Self = since(20);
    /// `tlsCipherSuites` has those of TLS 1.3 too. Source: `pkg/crypto/crypto.go` of the vendored
    /// openshift/library-go.
    pub const LISTS_TLS_1_3_CIPHERS: Self = since(18);
    /// A KubeletConfig's `logLevel` may be 0, and the API server checks its range.
    /// Source: `pkg/controller/kubelet-config/helpers.go`.
    pub const KUBELET_LOG_LEVELS_START_AT_ZERO: Self = since(22);
    /// The condition `Failure` has the status True, and not False. The source is the same.
    pub const FAILURE_CONDITIONS_ARE_TRUE: Self = since(22);
    /// `98-<pool>-generated-kubelet` exists with the default feature gates too. Source:
    /// `kubelet_config_features.go`.
    pub const ALWAYS_WRITES_FEATURE_GATES: Self = since(14);

    /// Automatic sizing reserves 12 millicores for each further CPU, instead of a shrinking share.
    /// Source: `templates/common/_base/files/kubelet-auto-sizing.yaml`.
    pub const RESERVES_CPU_IN_PROPORTION: Self = since(17);
    /// Automatic sizing reserves at least 500 millicores. The source is the same.
    pub const RESERVES_HALF_A_CPU_AT_LEAST: Self =
        since(20).backported_to(&[(16, 44), (17, 36), (18, 20), (19, 3)]);
    /// Automatic sizing is on for workers by default, and reserves less of their first 16 GiB. The
    /// source is the same.
    pub const SIZES_WORKERS_AUTOMATICALLY: Self = since(21);
    /// There is `50-<role>-auto-sizing-disabled`. It came in a z-stream, but counts for the whole
    /// minor, which was recorded with it. Source:
    /// `pkg/controller/kubelet-config/kubelet_config_autosizing.go`.
    pub const HOLDS_ON_TO_FIXED_SIZING: Self = between(20, 20);
    /// There is `00-override-<role>-generated-crio-default-ulimits`, likewise.
    /// Source: `pkg/controller/container-runtime-config/container_runtime_config_controller.go`.
    pub const HOLDS_ON_TO_ULIMITS: Self = between(20, 20);
    /// There is `00-override-<role>-generated-crio-default-container-runtime`. The source is the
    /// same.
    pub const HOLDS_ON_TO_RUNC: Self = until(0).backported_to(&[(17, 7)]);
    /// The controller deletes that config. The source is the same.
    pub const LETS_GO_OF_RUNC: Self = since(21).backported_to(&[(20, 8)]);
    /// CRI-O's default runtime is crun, and not runc. Source:
    /// `templates/worker/01-worker-container-runtime`.
    pub const DEFAULTS_TO_CRUN: Self = since(18);
    /// The API server refuses another runtime than those two. Source: openshift/api,
    /// `machineconfiguration/v1/types.go`.
    pub const API_KNOWS_THE_RUNTIMES: Self = since(20);

    /// There are ImageDigestMirrorSets and ImageTagMirrorSets. Source: openshift/api, `config/v1`.
    pub const HAS_MIRROR_SETS: Self = since(13);
    /// The API server refuses allowed registries beside blocked ones. Source: `types_image.go`, in
    /// the same folder.
    pub const API_REFUSES_ALLOWED_WITH_BLOCKED: Self = since(18);
    /// The controller checks the form of each source and mirror. Source:
    /// `validateRegistriesConfScopes` in `pkg/controller/container-runtime-config/helpers.go`.
    pub const CHECKS_MIRROR_NAMES: Self = since(16);

    /// The render controller refuses a change that no running node can take, so no daemon gets to
    /// see it. Source: `pkg/controller/render/render_controller.go`.
    pub const CONTROLLER_REFUSES_CHANGES: Self = since(16);
    /// Its refusal names the MachineConfig that has the change. The source is the same.
    pub const NAMES_THE_REFUSED_CONFIG: Self = since(19);
    /// A running node takes a new password for `core`. Source: `verifyUserFields` in
    /// `pkg/daemon/update.go`.
    pub const SETS_PASSWORDS: Self = since(13);
    /// The last config that names `core` may be deleted. Source: pull request 3606.
    pub const LETS_CORE_USER_GO: Self = since(14);

    /// There is the extension `ipsec`. Source: `SupportedExtensions` in
    /// `pkg/controller/common/helpers.go`.
    pub const HAS_IPSEC_EXTENSION: Self = since(14);
    /// There is the extension `wasm`. The source is the same.
    pub const HAS_WASM_EXTENSION: Self = between(14, 21);
    /// There is the extension `sysstat`. The source is the same.
    pub const HAS_SYSSTAT_EXTENSION: Self = since(18);
    /// There is the extension `two-node-ha`. The source is the same.
    pub const HAS_TWO_NODE_EXTENSION: Self = since(19);
}
