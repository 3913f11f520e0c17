apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: 60-motd, labels: {machineconfiguration.openshift.io/role: worker}}
spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/motd, mode: 420, contents: {source: "data:,hello"}}]}}}
