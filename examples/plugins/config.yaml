apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: false
profiles:
  - schedulerName: kuberth
    plugins:
      multiPoint:
        enabled:
          - {name: FastDisks, weight: 5}
    pluginConfig:
      - name: FastDisks
        args:
          scores: {nvme: 100, ssd: 80}
