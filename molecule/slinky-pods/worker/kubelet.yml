---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: false}
  x509: {clientCAFile: /srv/worker/client.crt}
authorization: {mode: AlwaysAllow}
# The kernel, the swap and the disk are the host's.
protectKernelDefaults: true
makeIPTablesUtilChains: false
failSwapOn: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 0%}
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
