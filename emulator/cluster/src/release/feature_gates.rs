//! The feature gates that each release has, and how mature each is there.
//!
//! The list has to be complete, because an operator built on library-go panics when it asks about a
//! gate that the cluster does not name.
//!
//! Upstream: `openshift/api/config/v1/types_feature.go` for 4.14, and
//! `openshift/api/payload-manifests/featuregates` since then.
//!
//! Differences: every patch release has the gates of the newest state of its release branch.

use super::Release;

/// How mature a feature is. A feature set turns on its own level, and those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Maturity {
    Default,
    TechPreview,
    DevPreview,
    /// Only a custom feature set turns it on.
    Off,
}

/// The minor that the first column of [`GATES`] stands for. Earlier releases report no gates.
const FIRST_MINOR: u32 = 14;

impl Release {
    /// Its gates, in order of name.
    pub(crate) fn feature_gates(&self) -> impl Iterator<Item = (&'static str, Maturity)> + use<> {
        let column = self.minor.checked_sub(FIRST_MINOR);
        GATES.iter().filter_map(move |(history, name)| {
            let maturity = match history.as_bytes().get(column? as usize)? {
                b'+' => Maturity::Default,
                b't' => Maturity::TechPreview,
                b'd' => Maturity::DevPreview,
                b'-' => Maturity::Off,
                _ => return None,
            };
            Some((*name, maturity))
        })
    }
}

/// Each gate has one mark for each minor from [`FIRST_MINOR`] on: `+` on by default, `t` tech
/// preview, `d` dev preview, `-` off, `.` absent.
const GATES: &[(&str, &str)] = &[
    ("....ttttt", "AWSClusterHostedDNS"),
    ("......ttt", "AWSClusterHostedDNSInstall"),
    ("......ttt", "AWSDedicatedHosts"),
    (".......tt", "AWSDualStackInstall"),
    ("...+++...", "AWSEFSDriverVolumeMetrics"),
    ("........t", "AWSEuropeanSovereignCloudInstall"),
    ("......tt+", "AWSServiceLBNetworkSecurityGroup"),
    ("...tt+++.", "AdditionalRoutingCapabilities"),
    ("........t", "AdditionalStorageConfig"),
    ("tt++++++.", "AdminNetworkPolicy"),
    ("t........", "AdmissionWebhookMatchConditions"),
    (".+++++++.", "AlibabaPlatform"),
    ("ttttttttt", "AutomatedEtcdBackup"),
    ("......tt+", "AzureClusterHostedDNSInstall"),
    ("......ttt", "AzureDedicatedHosts"),
    (".......tt", "AzureDualStackInstall"),
    ("......ttt", "AzureMultiDisk"),
    (".++++++++", "AzureWorkloadIdentity"),
    ("..++++...", "BareMetalLoadBalancer"),
    ("......dt+", "BootImageSkewEnforcement"),
    ("...tttttt", "BootcNodeManagement"),
    (".++++++++", "BuildCSIVolumes"),
    (".......tt", "CBORServingAndStorage"),
    (".....+++.", "CPMSMachineNamePrefix"),
    (".......tt", "CRDCompatibilityRequirementOperator"),
    ("........t", "CRIOCredentialProviderConfig"),
    ("ttttt....", "CSIDriverSharedResource"),
    ("..t+++...", "ChunkSizeMiB"),
    (".......--", "ClientsAllowCBOR"),
    (".......tt", "ClientsPreferCBOR"),
    (".+++++...", "CloudDualStackNodeIPs"),
    ("........d", "ClusterAPIComputeInstall"),
    ("........d", "ClusterAPIControlPlaneInstall"),
    (".--------", "ClusterAPIInstall"),
    ("..++.....", "ClusterAPIInstallAWS"),
    ("..-+.....", "ClusterAPIInstallAzure"),
    ("..t+.....", "ClusterAPIInstallGCP"),
    ("..---tttt", "ClusterAPIInstallIBMCloud"),
    ("..++.....", "ClusterAPIInstallNutanix"),
    ("..++.....", "ClusterAPIInstallOpenStack"),
    ("..t+.....", "ClusterAPIInstallPowerVS"),
    ("..++.....", "ClusterAPIInstallVSphere"),
    (".......tt", "ClusterAPIMachineManagement"),
    ("........t", "ClusterAPIMachineManagementAWS"),
    ("........t", "ClusterAPIMachineManagementAzure"),
    ("........t", "ClusterAPIMachineManagementBareMetal"),
    ("........t", "ClusterAPIMachineManagementGCP"),
    ("........t", "ClusterAPIMachineManagementOpenStack"),
    ("........t", "ClusterAPIMachineManagementPowerVS"),
    (".......dt", "ClusterAPIMachineManagementVSphere"),
    ("...tttttt", "ClusterMonitoringConfig"),
    ("........t", "ClusterUpdateAcceptRisks"),
    ("........d", "ClusterUpdatePreflight"),
    (".....dttt", "ClusterVersionOperatorConfiguration"),
    ("........d", "ConfidentialCluster"),
    ("........t", "ConfigurablePKI"),
    ("....t++++", "ConsolePluginContentSecurityPolicy"),
    (".tttttttt", "DNSNameResolver"),
    ("........t", "DRAPartitionableDevices"),
    (".-++++...", "DisableKubeletCloudCredentialProviders"),
    (".....dtt+", "DualReplica"),
    (".....tttt", "DyanmicServiceEndpointIBMCloud"),
    ("ttttttt..", "DynamicResourceAllocation"),
    ("........+", "EVPN"),
    ("..ttttttt", "EtcdBackendQuota"),
    (".......++", "EventTTL"),
    ("---------", "EventedPLEG"),
    ("..ttttttt", "Example"),
    (".....dddd", "Example2"),
    ("t+++.....", "ExternalCloudProvider"),
    (".+++.....", "ExternalCloudProviderAzure"),
    (".+++.....", "ExternalCloudProviderExternal"),
    ("t+++.....", "ExternalCloudProviderGCP"),
    ("..tttt+++", "ExternalOIDC"),
    ("........d", "ExternalOIDCExternalClaimsSourcing"),
    ("....tt+++", "ExternalOIDCWithUIDAndExtraClaimMappings"),
    ("........t", "ExternalOIDCWithUpstreamParity"),
    ("......ddd", "ExternalSnapshotMetadata"),
    (".ttttttt.", "GCPClusterHostedDNS"),
    ("......t+.", "GCPClusterHostedDNSInstall"),
    (".....tttt", "GCPCustomAPIEndpoints"),
    ("......ttt", "GCPCustomAPIEndpointsInstall"),
    (".......tt", "GCPDualStackInstall"),
    ("ttt+++...", "GCPLabelsTags"),
    ("ttddd+++.", "GatewayAPI"),
    (".....+++.", "GatewayAPIController"),
    ("......+++", "GatewayAPIWithoutOLM"),
    ("..++++...", "HardwareSpeed"),
    (".....t++.", "HighlyAvailableArbiter"),
    (".......--", "HyperShiftOnlyDynamicResourceAllocation"),
    ("......ttt", "ImageModeStatusReporting"),
    ("..t......", "ImagePolicy"),
    ("....ttt++", "ImageStreamImportMode"),
    ("......++.", "ImageVolume"),
    ("....ttttt", "IngressControllerDynamicConfigurationManager"),
    ("...++++..", "IngressControllerLBSubnetsAWS"),
    ("..tttttt+", "InsightsConfig"),
    ("ttttttt..", "InsightsConfigAPI"),
    ("..tttttt+", "InsightsOnDemandDataGather"),
    ("....tt...", "InsightsRuntimeExtractor"),
    (".ttt.....", "InstallAlternateInfrastructureAWS"),
    ("......ttt", "IrreconcilableMachineConfig"),
    (".......tt", "KMSEncryption"),
    (".....ttdd", "KMSEncryptionProvider"),
    ("..+++++++", "KMSv1"),
    ("...--tttt", "MachineAPIMigration"),
    ("........t", "MachineAPIMigrationAWS"),
    ("........t", "MachineAPIMigrationOpenStack"),
    ("........d", "MachineAPIMigrationVSphere"),
    (
        "---------",
        "MachineAPIOperatorDisableMachineHealthCheckController",
    ),
    ("tttttt...", "MachineAPIProviderOpenStack"),
    (".tttt+++.", "MachineConfigNodes"),
    (".tt+++++.", "ManagedBootImages"),
    ("...t++++.", "ManagedBootImagesAWS"),
    ("......t+.", "ManagedBootImagesAzure"),
    (".......t+", "ManagedBootImagesCPMS"),
    ("......t+.", "ManagedBootImagesvSphere"),
    ("ttttttttt", "MaxUnavailableStatefulSet"),
    ("..ttt++++", "MetricsCollectionProfiles"),
    (".t++.....", "MetricsServer"),
    ("....ttttt", "MinimumKubeletVersion"),
    (".tttttttt", "MixedCPUsAllocation"),
    ("...+++...", "MultiArchInstallAWS"),
    ("...------", "MultiArchInstallAzure"),
    ("...+++...", "MultiArchInstallGCP"),
    ("......ttt", "MultiDiskSetup"),
    (".......t+", "MutableCSINodeAllocatableCount"),
    ("......ttt", "MutatingAdmissionPolicy"),
    ("........d", "NetworkConnect"),
    ("..++++++.", "NetworkDiagnosticsConfig"),
    ("t+++++++.", "NetworkLiveMigration"),
    ("...t++++.", "NetworkSegmentation"),
    ("..tt+++++", "NewOLM"),
    (".......-t", "NewOLMBoxCutterRuntime"),
    (".....tttt", "NewOLMCatalogdAPIV1Metas"),
    ("........t", "NewOLMConfigAPI"),
    (".....tttt", "NewOLMOwnSingleNamespace"),
    (".....tttt", "NewOLMPreflightPermissionChecks"),
    ("......t++", "NewOLMWebhookProviderOpenshiftServiceCA"),
    ("........t", "NoOverlayMode"),
    (".......t+", "NoRegistryClusterInstall"),
    ("......t..", "NoRegistryClusterOperations"),
    ("..t+++...", "NodeDisruptionPolicy"),
    ("ttttttt..", "NodeSwap"),
    ("....ttttt", "NutanixMultiSubnets"),
    (".......tt", "OSStreams"),
    ("...tttttt", "OVNObservability"),
    (".ttt++...", "OnClusterBuild"),
    (".......tt", "OnPremDNSRecords"),
    ("ttttttttt", "OpenShiftPodSecurityAdmission"),
    ("...t++...", "PersistentIPsForVirtualization"),
    ("..ttt+++.", "PinnedImages"),
    ("..tttt...", "PlatformOperators"),
    ("......++.", "PreconfiguredUDNAddresses"),
    (".+++++...", "PrivateHostedZoneAWS"),
    ("...ttt++.", "ProcMountType"),
    (".......dd", "ProvisioningRequestAvailable"),
    ("t........", "RetroactiveDefaultStorageClass"),
    ("...tt+++.", "RouteAdvertisements"),
    ("ttttt++++", "RouteExternalCertificate"),
    (".....d...", "SELinuxChangePolicy"),
    (".....dttt", "SELinuxMount"),
    ("..ttt++++", "ServiceAccountTokenNodeBinding"),
    ("..t......", "ServiceAccountTokenNodeBindingValidation"),
    ("..t......", "ServiceAccountTokenPodNodeInfo"),
    ("...++++..", "SetEIPForNLBIngressController"),
    (".....----", "ShortCertRotation"),
    (".tttttttt", "SignatureStores"),
    ("tttttt+++", "SigstoreImageVerification"),
    (".....dt++", "SigstoreImageVerificationPKI"),
    ("......+++", "StoragePerformantSecurityPolicy"),
    ("..++++...", "StreamingCollectionEncodingToJSON"),
    ("..++++...", "StreamingCollectionEncodingToProtobuf"),
    ("........t", "TLSAdherence"),
    ("..tttttt.", "TranslateStreamCloseWebsocketRequests"),
    ("..tttt+++", "UpgradeStatus"),
    ("....tt+++", "UserNamespacesPodSecurityStandards"),
    ("...ttt+++", "UserNamespacesSupport"),
    (
        ".....tttt",
        "VSphereConfigurableMaxAllowedBlockVolumesPerNode",
    ),
    (".t+++....", "VSphereControlPlaneMachineSet"),
    ("..++++...", "VSphereDriverConfiguration"),
    (".....ttt+", "VSphereHostVMGroupZonal"),
    ("......dtt", "VSphereMixedNodeEnv"),
    (".....t+++", "VSphereMultiDisk"),
    ("....tt+++", "VSphereMultiNetworks"),
    ("........d", "VSphereMultiVCenterDay2"),
    ("..tt++...", "VSphereMultiVCenters"),
    ("tt+++....", "VSphereStaticIPs"),
    ("-tt+++...", "ValidatingAdmissionPolicy"),
    ("....ttt+.", "VolumeAttributesClass"),
    ("..ttttttt", "VolumeGroupSnapshot"),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release::Fact;

    #[test]
    fn every_release_that_reports_gates_has_a_column() {
        for release in Release::all() {
            assert_eq!(
                release.feature_gates().next().is_some(),
                release.is(Fact::REPORTS_FEATURE_GATES),
                "{release}"
            );
        }
        let columns = (Release::all().last().unwrap().minor() - FIRST_MINOR + 1) as usize;
        assert!(GATES.iter().all(|(history, _)| history.len() == columns));
    }
}
