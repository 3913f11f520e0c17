# The kinds that every OpenShift cluster has, and that no fake acts on. `mod.rs` says what the keys mean.
#
# The names are those of 4.12 to 4.22 together, from openshift/api, operator-framework/api, and the manifests of
# openshift/cluster-monitoring-operator and openshift/cluster-network-operator.

apps.openshift.io:
  DeploymentConfig:
    shortNames: [dc]
    spec: [minReadySeconds, paused, replicas, revisionHistoryLimit, selector, strategy, template, test, triggers]

build.openshift.io:
  BuildConfig:
    shortNames: [bc]
    spec: [completionDeadlineSeconds, failedBuildsHistoryLimit, mountTrustedCA, nodeSelector, output, postCommit,
      resources, revision, runPolicy, serviceAccount, source, strategy, successfulBuildsHistoryLimit, triggers]

cloudcredential.openshift.io:
  CredentialsRequest:
    spec: [cloudTokenPath, providerSpec, secretRef, serviceAccountNames]

config.openshift.io:
  APIServer:
    scope: Cluster
    spec: [additionalCORSAllowedOrigins, audit, clientCA, encryption, servingCerts, tlsSecurityProfile]
    inside:
      audit: [customRules, profile]
      tlsSecurityProfile: [custom, intermediate, modern, old, type]
  Authentication:
    scope: Cluster
    spec: [oauthMetadata, oidcProviders, serviceAccountIssuer, type, webhookTokenAuthenticator,
      webhookTokenAuthenticators]
  ClusterImagePolicy:
    versions: [v1, v1alpha1]
    scope: Cluster
    plural: clusterimagepolicies
    required: [policy, scopes]
    spec: [policy, scopes]
    inside:
      policy: [rootOfTrust, signedIdentity]
  Console:
    scope: Cluster
    spec: [authentication]
  DNS:
    scope: Cluster
    plural: dnses
    spec: [baseDomain, platform, privateZone, publicZone]
    inside:
      platform: [aws, type]
      privateZone: [id, tags]
      publicZone: [id, tags]
  Ingress:
    scope: Cluster
    plural: ingresses
    spec: [appsDomain, componentRoutes, domain, loadBalancer, requiredHSTSPolicies]
    inside:
      componentRoutes[]: [hostname, name, namespace, servingCertKeyPairSecret]
      requiredHSTSPolicies[]: [domainPatterns, includeSubDomainsPolicy, maxAge, namespaceSelector, preloadPolicy]
  Network:
    scope: Cluster
    spec: [clusterNetwork, externalIP, networkDiagnostics, networkType, serviceNetwork, serviceNodePortRange]
    inside:
      clusterNetwork[]: [cidr, hostPrefix]
      externalIP: [autoAssignCIDRs, policy]
      networkDiagnostics: [mode, sourcePlacement, targetPlacement]
  OAuth:
    scope: Cluster
    spec: [identityProviders, templates, tokenConfig]
    inside:
      identityProviders[]: [basicAuth, github, gitlab, google, htpasswd, keystone, ldap, mappingMethod, name, openID,
        requestHeader, type]
      templates: [error, login, providerSelection]
      tokenConfig: [accessTokenInactivityTimeout, accessTokenInactivityTimeoutSeconds, accessTokenMaxAgeSeconds]
  OperatorHub:
    scope: Cluster
    spec: [disableAllDefaultSources, sources]
    inside:
      sources[]: [disabled, name]
  Project:
    scope: Cluster
    spec: [projectRequestMessage, projectRequestTemplate]
  Proxy:
    scope: Cluster
    plural: proxies
    spec: [httpProxy, httpsProxy, noProxy, readinessEndpoints, trustedCA]

console.openshift.io:
  ConsoleCLIDownload:
    scope: Cluster
    required: [description, displayName, links]
    spec: [description, displayName, links]
  ConsoleLink:
    scope: Cluster
    required: [href, location, text]
    spec: [applicationMenu, href, location, namespaceDashboard, text]
  ConsoleNotification:
    scope: Cluster
    required: [text]
    spec: [backgroundColor, color, link, location, text]
  ConsolePlugin:
    versions: [v1, v1alpha1]
    scope: Cluster
    spec: [backend, contentSecurityPolicy, displayName, i18n, proxy, service]
  ConsoleQuickStart:
    scope: Cluster
    required: [description, displayName, durationMinutes, introduction, tasks]
    spec: [accessReviewResources, conclusion, description, displayName, durationMinutes, icon, introduction,
      nextQuickStart, prerequisites, tags, tasks]
  ConsoleYAMLSample:
    scope: Cluster
    required: [description, targetResource, title, yaml]
    spec: [description, snippet, targetResource, title, yaml]

image.openshift.io:
  ImageStream:
    shortNames: [is]
    spec: [dockerImageRepository, lookupPolicy, tags]

imageregistry.operator.openshift.io:
  Config:
    scope: Cluster
    required: [replicas]
    spec: [affinity, defaultRoute, disableRedirect, httpSecret, logLevel, logging, managementState, nodeSelector,
      observedConfig, operatorLogLevel, proxy, readOnly, replicas, requests, resources, rolloutStrategy, routes,
      storage, tolerations, topologySpreadConstraints, unsupportedConfigOverrides]
  ImagePruner:
    scope: Cluster
    spec: [affinity, failedJobsHistoryLimit, ignoreInvalidImageReferences, keepTagRevisions, keepYoungerThan,
      keepYoungerThanDuration, logLevel, nodeSelector, resources, schedule, successfulJobsHistoryLimit, suspend,
      tolerations]

k8s.cni.cncf.io:
  NetworkAttachmentDefinition:
    plural: network-attachment-definitions
    shortNames: [net-attach-def]
    spec: [config]
  MultiNetworkPolicy:
    versions: [v1beta1]
    plural: multi-networkpolicies
    shortNames: [multi-policy]
    spec: [egress, ingress, podSelector, policyTypes]

k8s.ovn.org:
  AdminPolicyBasedExternalRoute:
    scope: Cluster
    shortNames: [apbexternalroute]
    required: [from, nextHops]
    spec: [from, nextHops]
  ClusterUserDefinedNetwork:
    scope: Cluster
    required: [namespaceSelector, network]
    spec: [namespaceSelector, network]
  EgressFirewall:
    required: [egress]
    spec: [egress]
    inside:
      egress[]: [ports, to, type]
  EgressIP:
    scope: Cluster
    shortNames: [eip]
    required: [egressIPs, namespaceSelector]
    spec: [egressIPs, namespaceSelector, podSelector]
  EgressService:
    spec: [network, nodeSelector, sourceIPBy]
  UserDefinedNetwork:
    required: [topology]
    spec: [layer2, layer3, topology]

machine.openshift.io:
  Machine:
    versions: [v1beta1]
    spec: [lifecycleHooks, metadata, providerID, providerSpec, taints]
  MachineHealthCheck:
    versions: [v1beta1]
    shortNames: [mhc, mhcs]
    spec: [maxUnhealthy, nodeStartupTimeout, remediationTemplate, selector, unhealthyConditions]
  MachineSet:
    versions: [v1beta1]
    spec: [deletePolicy, minReadySeconds, replicas, selector, template]

machineconfiguration.openshift.io:
  MachineOSConfig:
    versions: [v1, v1alpha1]
    scope: Cluster
    required: [machineConfigPool]
    spec: [baseImagePullSecret, buildInputs, buildOutputs, containerFile, imageBuilder, machineConfigPool,
      renderedImagePushSecret, renderedImagePushSpec]
  PinnedImageSet:
    versions: [v1, v1alpha1]
    scope: Cluster
    required: [pinnedImages]
    spec: [pinnedImages]

metal3.io:
  BareMetalHost:
    versions: [v1alpha1]
    shortNames: [bmh, bmhost]
  Provisioning:
    versions: [v1alpha1]
    scope: Cluster

monitoring.coreos.com:
  Alertmanager:
    shortNames: [am]
  AlertmanagerConfig:
    versions: [v1alpha1, v1beta1]
    shortNames: [amcfg]
    spec: [inhibitRules, muteTimeIntervals, receivers, route, timeIntervals]
    inside:
      inhibitRules[]: [equal, sourceMatch, targetMatch]
      muteTimeIntervals[]: [name, timeIntervals]
      receivers[]: [discordConfigs, emailConfigs, msteamsConfigs, msteamsv2Configs, name, opsgenieConfigs,
        pagerdutyConfigs, pushoverConfigs, rocketchatConfigs, slackConfigs, snsConfigs, telegramConfigs,
        victoropsConfigs, webexConfigs, webhookConfigs, wechatConfigs]
      route: [activeTimeIntervals, continue, groupBy, groupInterval, groupWait, matchers, muteTimeIntervals, receiver,
        repeatInterval, routes]
      timeIntervals[]: [name, timeIntervals]
  PodMonitor:
    shortNames: [pmon]
    required: [selector]
    spec: [attachMetadata, bodySizeLimit, convertClassicHistogramsToNHCB, fallbackScrapeProtocol, jobLabel,
      keepDroppedTargets, labelLimit, labelNameLengthLimit, labelValueLengthLimit, namespaceSelector,
      nativeHistogramBucketLimit, nativeHistogramMinBucketFactor, podMetricsEndpoints, podTargetLabels, sampleLimit,
      scrapeClass, scrapeClassicHistograms, scrapeNativeHistograms, scrapeProtocols, selector, selectorMechanism,
      targetLimit]
    inside:
      podMetricsEndpoints[]: [authorization, basicAuth, bearerTokenSecret, enableHttp2, filterRunning, followRedirects,
        honorLabels, honorTimestamps, interval, metricRelabelings, noProxy, oauth2, params, path, port, portNumber,
        proxyConnectHeader, proxyFromEnvironment, proxyUrl, relabelings, scheme, scrapeTimeout, targetPort, tlsConfig,
        trackTimestampsStaleness]
  Probe:
    shortNames: [prb]
    spec: [authorization, basicAuth, bearerTokenSecret, convertClassicHistogramsToNHCB, enableHttp2,
      fallbackScrapeProtocol, followRedirects, interval, jobName, keepDroppedTargets, labelLimit, labelNameLengthLimit,
      labelValueLengthLimit, metricRelabelings, module, nativeHistogramBucketLimit, nativeHistogramMinBucketFactor,
      oauth2, params, prober, sampleLimit, scrapeClass, scrapeClassicHistograms, scrapeNativeHistograms,
      scrapeProtocols, scrapeTimeout, targetLimit, targets, tlsConfig]
    inside:
      authorization: [credentials, type]
      basicAuth: [password, username]
      bearerTokenSecret: [key, name, optional]
      metricRelabelings[]: [action, modulus, regex, replacement, separator, sourceLabels, targetLabel]
      oauth2: [clientId, clientSecret, endpointParams, noProxy, proxyConnectHeader, proxyFromEnvironment, proxyUrl,
        scopes, tlsConfig, tokenUrl]
      params[]: [name, values]
      prober: [noProxy, path, proxyConnectHeader, proxyFromEnvironment, proxyUrl, scheme, url]
      targets: [ingress, staticConfig]
      tlsConfig: [ca, cert, insecureSkipVerify, keySecret, maxVersion, minVersion, serverName]
  Prometheus:
    plural: prometheuses
    shortNames: [prom]
  PrometheusRule:
    shortNames: [promrule]
    spec: [groups]
    inside:
      groups[]: [interval, labels, limit, name, partial_response_strategy, query_offset, rules]
  ServiceMonitor:
    shortNames: [smon]
    required: [selector]
    spec: [attachMetadata, bodySizeLimit, convertClassicHistogramsToNHCB, endpoints, fallbackScrapeProtocol, jobLabel,
      keepDroppedTargets, labelLimit, labelNameLengthLimit, labelValueLengthLimit, namespaceSelector,
      nativeHistogramBucketLimit, nativeHistogramMinBucketFactor, podTargetLabels, sampleLimit, scrapeClass,
      scrapeClassicHistograms, scrapeNativeHistograms, scrapeProtocols, selector, selectorMechanism,
      serviceDiscoveryRole, targetLabels, targetLimit]
    inside:
      endpoints[]: [authorization, basicAuth, bearerTokenFile, bearerTokenSecret, enableHttp2, filterRunning,
        followRedirects, honorLabels, honorTimestamps, interval, metricRelabelings, noProxy, oauth2, params, path, port,
        proxyConnectHeader, proxyFromEnvironment, proxyUrl, relabelings, scheme, scrapeTimeout, targetPort, tlsConfig,
        trackTimestampsStaleness]

monitoring.openshift.io:
  AlertRelabelConfig:
    versions: [v1, v1alpha1]
    required: [configs]
    spec: [configs]
    inside:
      configs[]: [action, modulus, regex, replacement, separator, sourceLabels, targetLabel]
  AlertingRule:
    versions: [v1, v1alpha1]
    required: [groups]
    spec: [groups]
    inside:
      groups[]: [interval, name, rules]

olm.operatorframework.io:
  ClusterCatalog:
    scope: Cluster
  ClusterExtension:
    scope: Cluster

operator.openshift.io:
  Console:
    scope: Cluster
    spec: [customization, ingress, logLevel, managementState, observedConfig, operatorLogLevel, plugins, providers,
      route, unsupportedConfigOverrides]
  DNS:
    scope: Cluster
    plural: dnses
    spec: [cache, logLevel, managementState, nodePlacement, operatorLogLevel, servers, upstreamResolvers]
  Etcd:
    scope: Cluster
    spec: [controlPlaneHardwareSpeed, failedRevisionLimit, forceRedeploymentReason, logLevel, managementState,
      observedConfig, operatorLogLevel, succeededRevisionLimit, unsupportedConfigOverrides]
  IngressController:
    spec: [clientTLS, closedClientConnectionPolicy, defaultCertificate, domain, endpointPublishingStrategy,
      haproxyVersion, httpCompression, httpEmptyRequestsPolicy, httpErrorCodePages, httpHeaders,
      idleConnectionTerminationPolicy, logging, namespaceSelector, nodePlacement, replicas, routeAdmission,
      routeSelector, tlsSecurityProfile, tuningOptions, unsupportedConfigOverrides]
  KubeAPIServer:
    scope: Cluster
    spec: [eventTTLMinutes, failedRevisionLimit, forceRedeploymentReason, logLevel, managementState, observedConfig,
      operatorLogLevel, succeededRevisionLimit, unsupportedConfigOverrides]
  KubeControllerManager:
    scope: Cluster
    spec: [failedRevisionLimit, forceRedeploymentReason, logLevel, managementState, observedConfig, operatorLogLevel,
      succeededRevisionLimit, unsupportedConfigOverrides, useMoreSecureServiceCA]
  Network:
    scope: Cluster
    spec: [additionalNetworks, additionalRoutingCapabilities, clusterNetwork, defaultNetwork, deployKubeProxy,
      disableMultiNetwork, disableNetworkDiagnostics, exportNetworkFlows, kubeProxyConfig, logLevel, managementState,
      migration, observedConfig, operatorLogLevel, serviceNetwork, unsupportedConfigOverrides, useMultiNetworkPolicy]
    inside:
      additionalNetworks[]: [name, namespace, rawCNIConfig, simpleMacvlanConfig, type]
      clusterNetwork[]: [cidr, hostPrefix]
      defaultNetwork: [kuryrConfig, openshiftSDNConfig, ovnKubernetesConfig, type]
      exportNetworkFlows: [ipfix, netFlow, sFlow]
      kubeProxyConfig: [bindAddress, iptablesSyncPeriod, proxyArguments]
      migration: [features, mode, mtu, networkType]
  Storage:
    scope: Cluster
    spec: [logLevel, managementState, observedConfig, operatorLogLevel, unsupportedConfigOverrides,
      vsphereStorageDriver]

operators.coreos.com:
  CatalogSource:
    versions: [v1alpha1]
    shortNames: [catsrc]
    required: [sourceType]
    spec: [address, configMap, description, displayName, grpcPodConfig, icon, image, priority, publisher, secrets,
      sourceType, updateStrategy]
    inside:
      grpcPodConfig: [affinity, extractContent, memoryTarget, nodeSelector, priorityClassName, securityContextConfig,
        tolerations]
      icon: [base64data, mediatype]
  ClusterServiceVersion:
    versions: [v1alpha1]
    shortNames: [csv, csvs]
    required: [displayName, install]
    spec: [annotations, apiservicedefinitions, cleanup, customresourcedefinitions, description, displayName, icon,
      install, installModes, keywords, labels, links, maintainers, maturity, minKubeVersion, nativeAPIs, provider,
      relatedImages, release, replaces, selector, skips, version, webhookdefinitions]
  InstallPlan:
    versions: [v1alpha1]
    shortNames: [ip]
    required: [approval, approved, clusterServiceVersionNames]
    spec: [approval, approved, clusterServiceVersionNames, generation, source, sourceNamespace]
  OLMConfig:
    scope: Cluster
    spec: [features]
    inside:
      features: [disableCopiedCSVs, packageServerSyncInterval]
  Operator:
    scope: Cluster
  OperatorGroup:
    versions: [v1, v1alpha2]
    shortNames: [og]
    spec: [selector, serviceAccountName, staticProvidedAPIs, targetNamespaces, upgradeStrategy]
  Subscription:
    versions: [v1alpha1]
    shortNames: [sub, subs]
    required: [name, source, sourceNamespace]
    spec: [channel, config, installPlanApproval, name, source, sourceNamespace, startingCSV]
    inside:
      config: [affinity, annotations, env, envFrom, nodeSelector, resources, selector, tolerations, volumeMounts,
        volumes]

policy.networking.k8s.io:
  AdminNetworkPolicy:
    versions: [v1alpha1]
    scope: Cluster
    plural: adminnetworkpolicies
    shortNames: [anp]
    required: [priority, subject]
    spec: [egress, ingress, priority, subject]

project.openshift.io:
  Project:
    modelled: true
    scope: Cluster
    spec: [finalizers]
  ProjectRequest:
    modelled: true
    scope: Cluster
    besideSpec: [description, displayName]

quota.openshift.io:
  ClusterResourceQuota:
    scope: Cluster
    required: [quota, selector]
    spec: [quota, selector]
    inside:
      quota: [hard, scopeSelector, scopes]

route.openshift.io:
  Route:
    required: [to]
    spec: [alternateBackends, host, httpHeaders, path, port, subdomain, tls, to, wildcardPolicy]
    inside:
      alternateBackends[]: [kind, name, weight]
      tls: [caCertificate, certificate, destinationCACertificate, externalCertificate, insecureEdgeTerminationPolicy,
        key, termination]
      to: [kind, name, weight]

samples.operator.openshift.io:
  Config:
    scope: Cluster
    spec: [architectures, managementState, samplesRegistry, skippedHelmCharts, skippedImagestreams, skippedTemplates]

security.openshift.io:
  SecurityContextConstraints:
    scope: Cluster
    shortNames: [scc]
    plural: securitycontextconstraints
    besideSpec: [allowHostDirVolumePlugin, allowHostIPC, allowHostNetwork, allowHostPID, allowHostPorts,
      allowPrivilegeEscalation, allowPrivilegedContainer, allowedCapabilities, allowedFlexVolumes, allowedUnsafeSysctls,
      defaultAddCapabilities, defaultAllowPrivilegeEscalation, forbiddenSysctls, fsGroup, groups, priority,
      readOnlyRootFilesystem, requiredDropCapabilities, runAsUser, seLinuxContext, seccompProfiles, supplementalGroups,
      userNamespaceLevel, users, volumes]

snapshot.storage.k8s.io:
  VolumeSnapshot:
    shortNames: [vs]
    spec: [source, volumeSnapshotClassName]
  VolumeSnapshotClass:
    scope: Cluster
    plural: volumesnapshotclasses
    shortNames: [vsclass, vsclasses]
    besideSpec: [deletionPolicy, driver, parameters]

template.openshift.io:
  Template:
    besideSpec: [labels, message, objects, parameters]

user.openshift.io:
  Group:
    scope: Cluster
    besideSpec: [users]
  User:
    scope: Cluster
    besideSpec: [fullName, groups, identities]
