# What each fault leaves behind; see docs/faults.md#fault-history. Deleting this deletes the history.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: faultrecords.history.plimsoll
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: history.plimsoll
  scope: Cluster
  names: {kind: FaultRecord, plural: faultrecords, singular: faultrecord}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Node, type: string, jsonPath: .spec.node}
        - {name: Reason, type: string, jsonPath: .spec.reason}
        - {name: Action, type: string, jsonPath: .spec.action}
        - {name: Ending, type: string, jsonPath: .spec.ending}
        - {name: Began, type: date, jsonPath: .spec.began}
        - {name: Part, type: string, jsonPath: .spec.part, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            # Helm never updates a CRD, so it keeps the fields that later releases add.
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-map-type: atomic
              required: [node, lastSeen]
              properties:
                node: {type: string, maxLength: 253}
                lastSeen: {type: string, format: date-time}
                causes: {type: array, maxItems: 16, items: {type: string, maxLength: 1024}}
                kernelLog: {type: array, maxItems: 16, items: {type: string, maxLength: 1024}}
