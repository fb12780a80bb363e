# What `kuberth run` does without a file. Every field below `kind` is optional.
# Try a change with: kuberth config check config/default.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration

leaderElection:  # of several replicas, the one that holds this Lease schedules
  leaderElect: true
  resourceNamespace: kube-system
  resourceName: kuberth
  leaseDuration: 15s
  renewDeadline: 10s
  retryPeriod: 2s

clientConnection:
  qps: 0  # no client-side rate limit

percentageOfNodesToScore: 0  # every node, unless a plugin judges one node at a time

# A pod that fails waits this long, doubling each time up to the maximum.
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 10

profiles:
  - schedulerName: kuberth  # pods opt in with spec.schedulerName
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: LeastAllocated  # prefer the emptiest node
            resources:
              - {name: cpu, weight: 1}
              - {name: memory, weight: 1}
