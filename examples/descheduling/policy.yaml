# kuberth deschedule --policy policy.yaml --snapshot cluster.yaml
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 50
profiles:
  - name: default
    pluginConfig:
      - name: LowNodeUtilization
        args:
          thresholds: {cpu: 20, memory: 20}
          targetThresholds: {cpu: 70, memory: 70}
    plugins:
      deschedule:
        enabled: [RemovePodsViolatingNodeTaints, RemoveFailedPods]
      balance:
        enabled: [RemoveDuplicates, LowNodeUtilization]
