# Three schedulers in one process. They share one queue and one picture of the cluster.
# A pod chooses with spec.schedulerName.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  # The defaults: pods go to the emptiest node.
  - schedulerName: kuberth

  # Batch jobs are packed tightly, and never evict other pods.
  - schedulerName: kuberth-batch
    plugins:
      multiPoint:
        disabled:
          - name: DefaultPreemption
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated

  # These pods run only on nodes labelled pool=spot, without having to say so themselves.
  - schedulerName: kuberth-spot
    pluginConfig:
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions:
                    - {key: pool, operator: In, values: [spot]}
