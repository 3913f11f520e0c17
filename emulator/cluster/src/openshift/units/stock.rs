//! The units that a node has before any MachineConfig of the user's.
//!
//! They are those of CoreOS, and of the Machine Config Operator's templates. The list errs on the
//! generous side, because a unit that it lacks cannot be enabled. It is the same for every release.

/// Whole names, without their suffix.
const NAMES: &[&str] = &[
    "arp-ethers",
    "auditd",
    "auth-rpcgss-module",
    "autovt@",
    "basic",
    "blk-availability",
    "bootloader-update",
    "bootupd",
    "cni-dhcp",
    "configure-ovs",
    "console-getty",
    "container-getty@",
    "cpupower",
    "ctrl-alt-del",
    "debug-shell",
    "default",
    "dev-hugepages",
    "dev-mqueue",
    "disable-mglru",
    "dm-event",
    "dnsmasq",
    "emergency",
    "firstboot-osupdate",
    "fstrim",
    "graphical",
    "gssproxy",
    "irqbalance",
    "kdump",
    "kmod-static-nodes",
    "kubens",
    "ldconfig",
    "logrotate",
    "machine",
    "microcode",
    "mtu-migration",
    "multi-user",
    "nftables",
    "nis-domainname",
    "node-valid-hostname",
    "polkit",
    "qemu-guest-agent",
    "rc-local",
    "reboot",
    "rescue",
    "serial-getty@",
    "setsebool",
    "shutdown",
    "sockets",
    "stalld",
    "swap",
    "sysinit",
    "syslog",
    "system",
    "teamd@",
    "time-sync",
    "timers",
    "tmp",
    "unbound-anchor",
    "var-lib-nfs-rpc_pipefs",
    "vgauthd",
    "vmtoolsd",
    "vsphere-hostname",
    "zincati",
];
/// The starts of names, each of which stands for a family of units.
const PREFIXES: &[&str] = &[
    "NetworkManager",
    "afterburn",
    "bootc",
    "chrony",
    "clevis",
    "console-login-helper-messages",
    "coreos-",
    "crio",
    "cryptsetup",
    "dbus",
    "dracut-",
    "etc-",
    "fips",
    "fwupd",
    "gcp-",
    "getty",
    "ignition-",
    "initrd",
    "ipsec",
    "iscsi",
    "kubelet",
    "local-fs",
    "lvm2-",
    "machine-config-daemon",
    "mdadm",
    "mdcheck",
    "mdmon",
    "multipathd",
    "network",
    "nfs",
    "nm-",
    "nmstate",
    "nodeip-configuration",
    "nvme",
    "nvmf",
    "on-prem-",
    "openshift-",
    "openvswitch",
    "ostree-",
    "ovs",
    "podman",
    "proc-",
    "rdma",
    "remote-",
    "rhcos-",
    "rpc",
    "rpm-ostree",
    "rpmdb",
    "rsyncd",
    "selinux-",
    "sshd",
    "sssd",
    "sys-",
    "systemd-",
    "toolbox",
    "update-ca",
    "user",
    "wait-for-",
];

/// Whether a node has a unit of this name, such as `kdump.service`, or the template that it is an
/// instance of.
pub(crate) fn is_stock(name: &str) -> bool {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let stem = stem.find('@').map_or(stem, |at| &stem[..=at]);
    NAMES.contains(&stem) || PREFIXES.iter().any(|prefix| stem.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::is_stock;

    #[test]
    fn common_units_and_instances_of_templates_are_stock() {
        let stock = [
            "kdump.service",
            "chronyd.service",
            "fstrim.timer",
            "serial-getty@ttyS0.service",
            "crio.service",
        ];
        assert!(stock.into_iter().all(is_stock));
        assert!(
            !["missing.service", "site@a.service", "kdump-site.service"]
                .into_iter()
                .any(is_stock)
        );
    }
}
