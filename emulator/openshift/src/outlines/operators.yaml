# The kinds that an operator brings, by the name of its package in a Subscription. `mod.rs` says what the keys mean.
#
# The names are those of all its versions for OpenShift 4.12 to 4.22 together, from the operator's own repository.
# The kinds of a package that is not here are taken from the objects that a scenario has of them.

cluster-logging:
  logging.openshift.io:
    ClusterLogForwarder:
      shortNames: [clf]
      spec: [filters, inputs, outputDefaults, outputs, pipelines, serviceAccountName]
    ClusterLogging:
      shortNames: [cl]
      spec: [collection, curation, forwarder, logStore, managementState, visualization]
    LogFileMetricExporter:
      versions: [v1alpha1]
      shortNames: [lfme]
      spec: [networkPolicy, nodeSelector, resources, tolerations]
  observability.openshift.io:
    ClusterLogForwarder:
      shortNames: [obsclf, clf]
      spec: [collector, filters, inputs, managementState, outputs, pipelines, serviceAccount]
      inside:
        collector: [affinity, maxUnavailable, networkPolicy, nodeSelector, resources, terminationGracePeriodSeconds,
          tolerations]
        filters[]: [drop, kubeAPIAudit, name, openshiftLabels, prune, type]
        inputs[]: [application, audit, infrastructure, name, receiver, type]
        outputs[]: [azureLogsIngestion, azureMonitor, cloudwatch, elasticsearch, googleCloudLogging, http, kafka, loki,
          lokiStack, name, otlp, rateLimit, s3, splunk, syslog, tls, type]
        pipelines[]: [filterRefs, inputRefs, name, outputRefs]

kubernetes-nmstate-operator:
  nmstate.io:
    NMState:
      versions: [v1, v1beta1]
      scope: Cluster
      spec: [affinity, infraAffinity, infraNodeSelector, infraTolerations, logLevel, metricsConfiguration, nodeSelector,
        probeConfiguration, selfSignConfiguration, tolerations]
      inside:
        selfSignConfiguration: [caOverlapInterval, caRotateInterval, certOverlapInterval, certRotateInterval]
    NodeNetworkConfigurationEnactment:
      versions: [v1beta1, v1alpha1]
      scope: Cluster
      shortNames: [nnce]
    NodeNetworkConfigurationPolicy:
      versions: [v1, v1beta1, v1alpha1]
      scope: Cluster
      plural: nodenetworkconfigurationpolicies
      shortNames: [nncp]
      spec: [capture, desiredState, maxUnavailable, nodeSelector]
    NodeNetworkState:
      versions: [v1beta1, v1alpha1]
      scope: Cluster
      shortNames: [nns]

lifecycle-agent:
  lca.openshift.io:
    IPConfig:
      scope: Cluster
      shortNames: [ipc]
      spec: [autoRollbackOnFailure, dnsFilterOutFamily, dnsServers, ipv4, ipv6, stage, vlanID]
    ImageBasedUpgrade:
      scope: Cluster
      shortNames: [ibu]
      spec: [autoRollbackOnFailure, extraManifests, oadpContent, seedImageRef, stage]
      inside:
        extraManifests[]: [name, namespace]
        oadpContent[]: [name, namespace]
        seedImageRef: [image, pullSecretRef, version]
    SeedGenerator:
      scope: Cluster
      shortNames: [seedgen]
      spec: [recertImage, seedImage]

local-storage-operator:
  local.storage.openshift.io:
    LocalVolume:
      spec: [logLevel, managementState, nodeSelector, storageClassDevices, tolerations]
      inside:
        storageClassDevices[]: [devicePaths, forceWipeDevicesAndDestroyAllData, fsType, storageClassName, volumeMode]
    LocalVolumeDiscovery:
      versions: [v1alpha1]
      plural: localvolumediscoveries
      spec: [nodeSelector, tolerations]
    LocalVolumeSet:
      versions: [v1alpha1]
      spec: [deviceExclusionSpec, deviceInclusionSpec, fsType, maxDeviceCount, nodeSelector, storageClassName,
        tolerations, volumeMode]
      inside:
        deviceInclusionSpec: [deviceMechanicalProperties, deviceTypes, maxSize, minSize, models, vendors]

lvms-operator:
  lvm.topolvm.io:
    LVMCluster:
      versions: [v1alpha1]
      spec: [storage, tolerations]
    LVMVolumeGroup:
      versions: [v1alpha1]
      spec: [default, deviceDiscoveryPolicy, deviceSelector, nodeSelector, thinPoolConfig]

metallb-operator:
  frrk8s.metallb.io:
    FRRConfiguration:
      versions: [v1beta1]
      spec: [bgp, nodeSelector, raw]
  metallb.io:
    AddressPool:
      versions: [v1beta1, v1alpha1]
      required: [addresses, protocol]
      spec: [addresses, autoAssign, bgpAdvertisements, protocol]
    BFDProfile:
      versions: [v1beta1]
      spec: [detectMultiplier, echoInterval, echoMode, minimumTtl, passiveMode, receiveInterval, transmitInterval]
    BGPAdvertisement:
      versions: [v1beta1]
      spec: [aggregationLength, aggregationLengthV6, communities, ipAddressPoolSelectors, ipAddressPools, localPref,
        nodeSelectors, peers, serviceSelectors]
      inside:
        ipAddressPoolSelectors[]: [matchExpressions, matchLabels]
        nodeSelectors[]: [matchExpressions, matchLabels]
        serviceSelectors[]: [matchExpressions, matchLabels]
    BGPPeer:
      versions: [v1beta2, v1beta1]
      spec: [bfdProfile, connectTime, disableMP, dualStackAddressFamily, dynamicASN, ebgpMultiHop,
        enableGracefulRestart, holdTime, interface, keepaliveTime, myASN, nodeSelectors, password, passwordSecret,
        peerASN, peerAddress, peerPort, routerID, sourceAddress, vrf]
    Community:
      versions: [v1beta1]
      plural: communities
      spec: [communities]
      inside:
        communities[]: [name, value]
    IPAddressPool:
      versions: [v1beta1]
      required: [addresses]
      spec: [addresses, autoAssign, avoidBuggyIPs, serviceAllocation]
      inside:
        serviceAllocation: [namespaceSelectors, namespaces, priority, serviceSelectors]
    L2Advertisement:
      versions: [v1beta1]
      spec: [interfaces, ipAddressPoolSelectors, ipAddressPools, nodeSelectors, serviceSelectors]
      inside:
        ipAddressPoolSelectors[]: [matchExpressions, matchLabels]
        nodeSelectors[]: [matchExpressions, matchLabels]
        serviceSelectors[]: [matchExpressions, matchLabels]
    MetalLB:
      versions: [v1beta1]
      spec: [bgpBackend, controllerConfig, controllerNodeSelector, controllerTolerations, frrk8sConfig, image,
        loadBalancerClass, logLevel, nodeSelector, speakerConfig, speakerTolerations]

numaresources-operator:
  nodetopology.openshift.io:
    NUMAResourcesOperator:
      versions: [v1, v1alpha1]
      scope: Cluster
      shortNames: [numaresop]
      spec: [imageSpec, logLevel, nodeGroups, podExcludes]
      inside:
        nodeGroups[]: [annotations, config, disablePodsFingerprinting, machineConfigPoolSelector, poolName]
        podExcludes[]: [name, namespace]
    NUMAResourcesScheduler:
      versions: [v1, v1alpha1]
      scope: Cluster
      shortNames: [numaressched]
      spec: [cacheResyncDebug, cacheResyncDetection, cacheResyncPeriod, imageSpec, logLevel, replicas,
        schedulerInformer, schedulerName, scoringStrategy]
      inside:
        scoringStrategy: [resources, type]

ptp-operator:
  ptp.openshift.io:
    HardwareConfig:
      versions: [v2alpha1]
      spec: [profile, relatedPtpProfileName]
    NodePtpDevice: {}
    PtpConfig:
      spec: [profile, recommend]
      inside:
        profile[]: [chronydConf, chronydOpts, interface, name, phc2sysConf, phc2sysOpts, plugins, ptp4lConf, ptp4lOpts,
          ptpClockThreshold, ptpSchedulingPolicy, ptpSchedulingPriority, ptpSettings, synce4lConf, synce4lOpts,
          ts2phcConf, ts2phcOpts]
        recommend[]: [match, priority, profile]
    PtpOperatorConfig:
      spec: [daemonNodeSelector, plugins, ptpEventConfig]
      inside:
        ptpEventConfig: [apiVersion, enableEventPublisher, storageType, transportHost]

redhat-oadp-operator:
  oadp.openshift.io:
    CloudStorage:
      versions: [v1alpha1]
      spec: [creationSecret, enableSharedConfig, name, provider, region, tags]
      inside:
        creationSecret: [key, name, optional]
    DataProtectionApplication:
      versions: [v1alpha1]
      shortNames: [dpa]
      spec: [backupImages, backupLocations, configuration, features, imagePullPolicy, logFormat, nonAdmin,
        podAnnotations, podDnsConfig, podDnsPolicy, snapshotLocations, unsupportedOverrides]
  velero.io:
    Backup:
      spec: [csiSnapshotTimeout, datamover, defaultVolumesToFsBackup, defaultVolumesToRestic,
        excludedClusterScopedResources, excludedNamespaceScopedResources, excludedNamespaces, excludedResources, hooks,
        includeClusterResources, includedClusterScopedResources, includedNamespaceScopedResources, includedNamespaces,
        includedResources, itemOperationTimeout, labelSelector, metadata, orLabelSelectors, orderedResources,
        resourcePolicy, snapshotMoveData, snapshotVolumes, storageLocation, ttl, uploaderConfig,
        volumeSnapshotLocations]
    BackupStorageLocation:
      shortNames: [bsl]
      spec: [accessMode, backupSyncPeriod, config, credential, default, objectStorage, provider, validationFrequency]
    DeleteBackupRequest:
      spec: [backupName]
    Restore:
      spec: [backupName, excludedNamespaces, excludedResources, existingResourcePolicy, hooks, includeClusterResources,
        includedNamespaces, includedResources, itemOperationTimeout, labelSelector, namespaceMapping, orLabelSelectors,
        preserveNodePorts, resourceModifier, restorePVs, restoreStatus, scheduleName, uploaderConfig]
    Schedule:
      spec: [paused, schedule, skipImmediately, template, useOwnerReferencesInBackup]
    VolumeSnapshotLocation:
      shortNames: [vsl]
      spec: [config, credential, provider]

sriov-fec:
  sriovfec.intel.com:
    SriovFecClusterConfig:
      versions: [v2]
      shortNames: [sfcc]
      spec: [acceleratorSelector, drainSkip, nodeSelector, physicalFunction, priority]
    SriovFecNodeConfig:
      versions: [v2]
      shortNames: [sfnc]
  sriovvrb.intel.com:
    SriovVrbClusterConfig:
      shortNames: [svcc]
      spec: [acceleratorSelector, drainSkip, nodeSelector, physicalFunction, priority, vrbResourceName]
    SriovVrbNodeConfig:
      shortNames: [svnc]

sriov-network-operator:
  sriovnetwork.openshift.io:
    OVSNetwork:
      spec: [bridge, capabilities, interfaceType, ipam, metaPlugins, mtu, networkNamespace, resourceName, trunk, vlan]
    SriovIBNetwork:
      spec: [capabilities, ipam, linkState, metaPlugins, networkNamespace, resourceName]
    SriovNetwork:
      spec: [capabilities, ipam, linkState, logFile, logLevel, maxTxRate, metaPlugins, minTxRate, networkNamespace,
        resourceName, spoofChk, trust, vlan, vlanProto, vlanQoS]
    SriovNetworkNodePolicy:
      plural: sriovnetworknodepolicies
      spec: [bridge, deviceType, eSwitchMode, excludeTopology, externallyManaged, isRdma, linkType, mtu, needVhostNet,
        nicSelector, nodeSelector, numVfs, priority, resourceName, vdpaType]
    SriovNetworkNodeState:
      spec: [bridges, dpConfigVersion, interfaces, system]
    SriovNetworkPoolConfig:
      spec: [maxUnavailable, nodeSelector, ovsHardwareOffloadConfig, rdmaMode]
    SriovOperatorConfig:
      spec: [configDaemonEnvVars, configDaemonNodeSelector, configurationMode, disableDrain, disablePlugins,
        enableInjector, enableOperatorWebhook, enableOvsOffload, featureGates, logLevel, useCDI]
