//! The feature gates that each release has, and how mature each is there.
//!
//! The list has to be whole, because an operator built on library-go panics when it asks about a gate that the cluster
//! does not name. The source is the newest state of each release branch of openshift/api: `config/v1/types_feature.go`
//! for 4.14, and `payload-manifests/featuregates` since.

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

/// Each gate has a mark for each minor: `+` on by default, `t` tech preview, `d` dev preview, `-` off, `.` absent.
const GATES: &[(&str, &str)] = &[
    ("....tttt", "AWSClusterHostedDNS"),
    ("......tt", "AWSClusterHostedDNSInstall"),
    ("......tt", "AWSDedicatedHosts"),
    (".......t", "AWSDualStackInstall"),
    ("...+++..", "AWSEFSDriverVolumeMetrics"),
    ("......tt", "AWSServiceLBNetworkSecurityGroup"),
    ("...tt+++", "AdditionalRoutingCapabilities"),
    ("tt++++++", "AdminNetworkPolicy"),
    ("t.......", "AdmissionWebhookMatchConditions"),
    (".+++++++", "AlibabaPlatform"),
    ("tttttttt", "AutomatedEtcdBackup"),
    ("......tt", "AzureClusterHostedDNSInstall"),
    ("......tt", "AzureDedicatedHosts"),
    (".......t", "AzureDualStackInstall"),
    ("......tt", "AzureMultiDisk"),
    (".+++++++", "AzureWorkloadIdentity"),
    ("..++++..", "BareMetalLoadBalancer"),
    ("......dt", "BootImageSkewEnforcement"),
    ("...ttttt", "BootcNodeManagement"),
    (".+++++++", "BuildCSIVolumes"),
    (".......t", "CBORServingAndStorage"),
    (".....+++", "CPMSMachineNamePrefix"),
    (".......t", "CRDCompatibilityRequirementOperator"),
    ("ttttt...", "CSIDriverSharedResource"),
    ("..t+++..", "ChunkSizeMiB"),
    (".......-", "ClientsAllowCBOR"),
    (".......t", "ClientsPreferCBOR"),
    (".+++++..", "CloudDualStackNodeIPs"),
    (".-------", "ClusterAPIInstall"),
    ("..++....", "ClusterAPIInstallAWS"),
    ("..-+....", "ClusterAPIInstallAzure"),
    ("..t+....", "ClusterAPIInstallGCP"),
    ("..---ttt", "ClusterAPIInstallIBMCloud"),
    ("..++....", "ClusterAPIInstallNutanix"),
    ("..++....", "ClusterAPIInstallOpenStack"),
    ("..t+....", "ClusterAPIInstallPowerVS"),
    ("..++....", "ClusterAPIInstallVSphere"),
    (".......t", "ClusterAPIMachineManagement"),
    (".......d", "ClusterAPIMachineManagementVSphere"),
    ("...ttttt", "ClusterMonitoringConfig"),
    (".....dtt", "ClusterVersionOperatorConfiguration"),
    ("....t+++", "ConsolePluginContentSecurityPolicy"),
    (".ttttttt", "DNSNameResolver"),
    (".-++++..", "DisableKubeletCloudCredentialProviders"),
    (".....dtt", "DualReplica"),
    (".....ttt", "DyanmicServiceEndpointIBMCloud"),
    ("ttttttt.", "DynamicResourceAllocation"),
    ("..tttttt", "EtcdBackendQuota"),
    (".......+", "EventTTL"),
    ("--------", "EventedPLEG"),
    ("..tttttt", "Example"),
    (".....ddd", "Example2"),
    ("t+++....", "ExternalCloudProvider"),
    (".+++....", "ExternalCloudProviderAzure"),
    (".+++....", "ExternalCloudProviderExternal"),
    ("t+++....", "ExternalCloudProviderGCP"),
    ("..tttt++", "ExternalOIDC"),
    ("....tt++", "ExternalOIDCWithUIDAndExtraClaimMappings"),
    ("......dd", "ExternalSnapshotMetadata"),
    (".ttttttt", "GCPClusterHostedDNS"),
    ("......t+", "GCPClusterHostedDNSInstall"),
    (".....ttt", "GCPCustomAPIEndpoints"),
    ("......tt", "GCPCustomAPIEndpointsInstall"),
    (".......t", "GCPDualStackInstall"),
    ("ttt+++..", "GCPLabelsTags"),
    ("ttddd+++", "GatewayAPI"),
    (".....+++", "GatewayAPIController"),
    ("......++", "GatewayAPIWithoutOLM"),
    ("..++++..", "HardwareSpeed"),
    (".....t++", "HighlyAvailableArbiter"),
    (".......-", "HyperShiftOnlyDynamicResourceAllocation"),
    ("......tt", "ImageModeStatusReporting"),
    ("..t.....", "ImagePolicy"),
    ("....ttt+", "ImageStreamImportMode"),
    ("......++", "ImageVolume"),
    ("....tttt", "IngressControllerDynamicConfigurationManager"),
    ("...++++.", "IngressControllerLBSubnetsAWS"),
    ("..tttttt", "InsightsConfig"),
    ("ttttttt.", "InsightsConfigAPI"),
    ("..tttttt", "InsightsOnDemandDataGather"),
    ("....tt..", "InsightsRuntimeExtractor"),
    (".ttt....", "InstallAlternateInfrastructureAWS"),
    ("......tt", "IrreconcilableMachineConfig"),
    (".......t", "KMSEncryption"),
    (".....ttd", "KMSEncryptionProvider"),
    ("..++++++", "KMSv1"),
    ("...--ttt", "MachineAPIMigration"),
    ("--------", "MachineAPIOperatorDisableMachineHealthCheckController"),
    ("tttttt..", "MachineAPIProviderOpenStack"),
    (".tttt+++", "MachineConfigNodes"),
    (".tt+++++", "ManagedBootImages"),
    ("...t++++", "ManagedBootImagesAWS"),
    ("......t+", "ManagedBootImagesAzure"),
    (".......t", "ManagedBootImagesCPMS"),
    ("......t+", "ManagedBootImagesvSphere"),
    ("tttttttt", "MaxUnavailableStatefulSet"),
    ("..ttt+++", "MetricsCollectionProfiles"),
    (".t++....", "MetricsServer"),
    ("....tttt", "MinimumKubeletVersion"),
    (".ttttttt", "MixedCPUsAllocation"),
    ("...+++..", "MultiArchInstallAWS"),
    ("...-----", "MultiArchInstallAzure"),
    ("...+++..", "MultiArchInstallGCP"),
    ("......tt", "MultiDiskSetup"),
    (".......t", "MutableCSINodeAllocatableCount"),
    ("......tt", "MutatingAdmissionPolicy"),
    ("..++++++", "NetworkDiagnosticsConfig"),
    ("t+++++++", "NetworkLiveMigration"),
    ("...t++++", "NetworkSegmentation"),
    ("..tt++++", "NewOLM"),
    (".......-", "NewOLMBoxCutterRuntime"),
    (".....ttt", "NewOLMCatalogdAPIV1Metas"),
    (".....ttt", "NewOLMOwnSingleNamespace"),
    (".....ttt", "NewOLMPreflightPermissionChecks"),
    ("......t+", "NewOLMWebhookProviderOpenshiftServiceCA"),
    (".......t", "NoRegistryClusterInstall"),
    ("......t.", "NoRegistryClusterOperations"),
    ("..t+++..", "NodeDisruptionPolicy"),
    ("ttttttt.", "NodeSwap"),
    ("....tttt", "NutanixMultiSubnets"),
    (".......t", "OSStreams"),
    ("...ttttt", "OVNObservability"),
    (".ttt++..", "OnClusterBuild"),
    (".......t", "OnPremDNSRecords"),
    ("tttttttt", "OpenShiftPodSecurityAdmission"),
    ("...t++..", "PersistentIPsForVirtualization"),
    ("..ttt+++", "PinnedImages"),
    ("..tttt..", "PlatformOperators"),
    ("......++", "PreconfiguredUDNAddresses"),
    (".+++++..", "PrivateHostedZoneAWS"),
    ("...ttt++", "ProcMountType"),
    (".......d", "ProvisioningRequestAvailable"),
    ("t.......", "RetroactiveDefaultStorageClass"),
    ("...tt+++", "RouteAdvertisements"),
    ("ttttt+++", "RouteExternalCertificate"),
    (".....d..", "SELinuxChangePolicy"),
    (".....dtt", "SELinuxMount"),
    ("..ttt+++", "ServiceAccountTokenNodeBinding"),
    ("..t.....", "ServiceAccountTokenNodeBindingValidation"),
    ("..t.....", "ServiceAccountTokenPodNodeInfo"),
    ("...++++.", "SetEIPForNLBIngressController"),
    (".....---", "ShortCertRotation"),
    (".ttttttt", "SignatureStores"),
    ("tttttt++", "SigstoreImageVerification"),
    (".....dt+", "SigstoreImageVerificationPKI"),
    ("......++", "StoragePerformantSecurityPolicy"),
    ("..++++..", "StreamingCollectionEncodingToJSON"),
    ("..++++..", "StreamingCollectionEncodingToProtobuf"),
    ("..tttttt", "TranslateStreamCloseWebsocketRequests"),
    ("..tttt++", "UpgradeStatus"),
    ("....tt++", "UserNamespacesPodSecurityStandards"),
    ("...ttt++", "UserNamespacesSupport"),
    (".....ttt", "VSphereConfigurableMaxAllowedBlockVolumesPerNode"),
    (".t+++...", "VSphereControlPlaneMachineSet"),
    ("..++++..", "VSphereDriverConfiguration"),
    (".....ttt", "VSphereHostVMGroupZonal"),
    ("......dt", "VSphereMixedNodeEnv"),
    (".....t++", "VSphereMultiDisk"),
    ("....tt++", "VSphereMultiNetworks"),
    ("..tt++..", "VSphereMultiVCenters"),
    ("tt+++...", "VSphereStaticIPs"),
    ("-tt+++..", "ValidatingAdmissionPolicy"),
    ("....ttt+", "VolumeAttributesClass"),
    ("..tttttt", "VolumeGroupSnapshot"),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release::Fact;

    #[test]
    fn every_release_that_reports_gates_has_a_column() {
        for release in Release::all() {
            assert_eq!(release.feature_gates().next().is_some(), release.is(Fact::REPORTS_FEATURE_GATES), "{release}");
        }
        let columns = (Release::default().minor() - FIRST_MINOR + 1) as usize;
        assert!(GATES.iter().all(|(history, _)| history.len() == columns));
    }
}
