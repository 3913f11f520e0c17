//! The units that a node has before any MachineConfig of the user's: those of CoreOS, and of the Machine Config
//! Operator's templates.
//!
//! The list errs on the generous side, as a unit that it lacks cannot be enabled. It is the same for every release.

/// Names without their suffix. A `*` at the end stands for any rest.
const STOCK: &str = "\
    NetworkManager* afterburn* arp-ethers auditd auth-rpcgss-module autovt@ basic blk-availability bootc* bootloader-update \
    bootupd chrony* clevis* cni-dhcp configure-ovs console-getty console-login-helper-messages* container-getty@ coreos-* \
    cpupower crio* cryptsetup* ctrl-alt-del dbus* debug-shell default dev-hugepages dev-mqueue disable-mglru dm-event \
    dnsmasq dracut-* emergency etc-* fips* firstboot-osupdate fstrim fwupd* gcp-* getty* graphical gssproxy ignition-* \
    initrd* ipsec* irqbalance iscsi* kdump kmod-static-nodes kubelet* kubens ldconfig local-fs* logrotate lvm2-* \
    machine machine-config-daemon* mdadm* mdcheck* mdmon* microcode mtu-migration multi-user multipathd* network* nfs* \
    nftables nis-domainname nm-* nmstate* node-valid-hostname nodeip-configuration* nvme* nvmf* on-prem-* \
    openshift-* openvswitch* ostree-* ovs* podman* polkit proc-* qemu-guest-agent rc-local rdma* reboot remote-* rescue \
    rhcos-* rpc* rpm-ostree* rpmdb* rsyncd* selinux-* serial-getty@ setsebool shutdown sockets sshd* sssd* stalld swap \
    sys-* sysinit syslog system systemd-* teamd@ time-sync timers tmp toolbox* unbound-anchor update-ca* user* \
    var-lib-nfs-rpc_pipefs vgauthd vmtoolsd vsphere-hostname wait-for-* zincati";

/// Whether a node has a unit of this name, such as `kdump.service`, or the template that it is an instance of.
pub(crate) fn is_stock(name: &str) -> bool {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let stem = stem.find('@').map_or(stem, |at| &stem[..=at]);
    STOCK.split_whitespace().any(|known| known.strip_suffix('*').map_or(known == stem, |start| stem.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use super::is_stock;

    #[test]
    fn common_units_and_instances_of_templates_are_stock() {
        let stock = ["kdump.service", "chronyd.service", "fstrim.timer", "serial-getty@ttyS0.service", "crio.service"];
        assert!(stock.into_iter().all(is_stock));
        assert!(!["missing.service", "site@a.service", "kdump-site.service"].into_iter().any(is_stock));
    }
}
