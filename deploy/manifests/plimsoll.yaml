# Made by deploy/render from the Helm chart. Change the chart, not this file.
---
# Source: plimsoll/templates/networkpolicy.yaml
# Probes and port-forwarding come from the node, which no policy holds back.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: agent
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9797, protocol: TCP}]
---
# Source: plimsoll/templates/quota.yaml
# GKE admits pods of a system priority class only to a namespace that has a quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: ["system-node-critical"]
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
---
# Source: plimsoll/templates/budget.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll-budget
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
data:
  budget: "20%"
---
# Source: plimsoll/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
data:
  settings.yaml: |
    mode: taints
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # To tell whether the cluster autoscaler runs.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  - apiGroups: [history.plimsoll]
    resources: [faultrecords]
    verbs: [list, create, patch, update, delete]
  # To taint single DRA devices.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [list, create, patch, delete]
  # To name the Job of a pod that a fault has hit, and to give that pod an Event.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
# Source: plimsoll/templates/support.yaml
# What plimsoll gather, nodes, faults and status need. It changes nothing, and has no Secrets and no exec.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-support
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods, events], verbs: [get, list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [get, list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  - {apiGroups: [history.plimsoll], resources: [faultrecords], verbs: [get, list]}
  # To find a descheduler, and read its policy under the names that its chart and its manifests give it.
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [descheduler, descheduler-policy-configmap], verbs: [get]}
  - {apiGroups: [operator.openshift.io], resources: [kubedeschedulers], verbs: [get]}
  - {apiGroups: [nvidia.com], resources: [clusterpolicies], verbs: [get, list]}
  - {apiGroups: [config.openshift.io], resources: [clusterversions], verbs: [get]}
  - {apiGroups: [machine.openshift.io], resources: [machines], verbs: [list]}
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: plimsoll
---
# Source: plimsoll/templates/rbac.yaml
# Events about Nodes can only be recorded in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll
  namespace: default
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
# Source: plimsoll/templates/rbac.yaml
# Its name differs from the last one's, since the namespace may be the same.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-slots
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [plimsoll-budget]
    verbs: [get]
  # RBAC cannot limit the names that are created. The admission policy holds agents to the slots.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update]
---
# Source: plimsoll/templates/support.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-support
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [plimsoll-budget], verbs: [get]}
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll
  namespace: "default"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: plimsoll
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-slots
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll-slots
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: plimsoll
---
# Source: plimsoll/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: plimsoll
  namespace: "plimsoll"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: agent
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # No surge: two agents on one node would both write to it.
      maxSurge: 0
      maxUnavailable: 10
  template:
    metadata:
      labels:
        app.kubernetes.io/name: plimsoll
        app.kubernetes.io/instance: "plimsoll"
        app.kubernetes.io/component: agent
        app.kubernetes.io/version: "0.1.0"
      annotations:
        checksum/settings: 94961e31151ea3b10b0e8d297c531feffac68521b33184b60ba8dbf2d32d62d1
        prometheus.io/scrape: "true"
        prometheus.io/port: "9797"
    spec:
      serviceAccountName: plimsoll
      priorityClassName: "system-node-critical"
      # To see which CPUs a pod's threads have pinned themselves to.
      hostPID: true
      # Or a Service named plimsoll would inject PLIMSOLL_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: "localhost/plimsoll:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [run]
          # Variables, not flags, so that "kubectl exec ... plimsoll check" has them too.
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: PLIMSOLL_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: PLIMSOLL_TAINTS_SLOTS
              value: plimsoll
            - name: PLIMSOLL_CONFIG
              value: /etc/plimsoll/settings.yaml
            - name: PLIMSOLL_HOST_ROOT
              value: /host
            - name: PLIMSOLL_LISTEN
              value: ":9797"
            - name: PLIMSOLL_SUPPORT_LISTEN
              value: 127.0.0.1:9798
          ports:
            - name: metrics
              containerPort: 9797
          # Patient, because a contended node is when the agent is needed.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 100m
              memory: 64Mi
          securityContext:
            # NVML opens the GPUs' device files.
            privileged: true
            # Only root may list the pods' log folders.
            runAsUser: 0
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: host
              mountPath: /host
              readOnly: true
              # The GPU Operator mounts its driver after the agent has started.
              mountPropagation: HostToContainer
            - name: state
              mountPath: /var/lib/plimsoll
            - name: settings
              mountPath: /etc/plimsoll
              readOnly: true
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        - name: state
          hostPath: {path: "/var/lib/plimsoll", type: DirectoryOrCreate}
        - name: settings
          configMap:
            name: plimsoll
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-node
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-this-account
      expression: request.userInfo.username == "system:serviceaccount:plimsoll:plimsoll"
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  variables:
    - name: node
      expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"][0].orValue("")
    - name: taintKeys
      expression: '["plimsoll/cpu-contention","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-cpu-contention","plimsoll/memory-contention","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-memory-contention","plimsoll/io-contention","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-io-contention","plimsoll/gpu-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-gpu-fault","plimsoll/fpga-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-fpga-fault","plimsoll/rdma-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-rdma-fault","plimsoll/pcie-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-pcie-fault","plimsoll/memory-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-memory-fault","plimsoll/storage-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-storage-fault","plimsoll/kernel-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-kernel-fault","plimsoll/runtime-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-runtime-fault","plimsoll/custom-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-custom-fault"]'
    - name: conditionTypes
      expression: '["CPUContention","MemoryContention","IOContention","GPUFault","FPGAFault","RDMAFault","PCIeFault","MemoryFault","StorageFault","KernelFault","RuntimeFault","CustomFault","NeedsReset","NeedsReboot","NeedsReplacement"]'
    - name: labelKeys
      expression: >-
        "^(plimsoll/hard-taint|plimsoll/device-taints|plimsoll/slots|plimsoll/repair-slots|plimsoll/awaits-repair-slot|plimsoll/defers-repair|plimsoll/gpu[.]present|plimsoll/gpu[.]count|plimsoll/gpu[.]product|plimsoll/gpu[.]memory-mib|plimsoll/gpu[.]driver-version|plimsoll/nvswitch[.]count|plimsoll/fpga[.]present|plimsoll/fpga[.]count|plimsoll/fpga[.]interface[.][0-9a-fA-F]*|plimsoll/fpga[.]afu[.][0-9a-fA-F]*)$"
    - name: newLabels
      expression: dyn(object).metadata.?labels.orValue({})
    - name: newTaints
      expression: dyn(object).spec.?taints.orValue([])
    - name: newConditions
      expression: dyn(object).status.?conditions.orValue([]).filter(c, !(c.type in variables.conditionTypes))
    - name: oldLabels
      expression: dyn(oldObject).metadata.?labels.orValue({})
    - name: oldTaints
      expression: dyn(oldObject).spec.?taints.orValue([])
    - name: oldConditions
      expression: dyn(oldObject).status.?conditions.orValue([]).filter(c, !(c.type in variables.conditionTypes))
  validations:
    - message: an agent may change only the Node that its pod runs on
      expression: object.metadata.name == variables.node
    - message: an agent may change only Plimsoll's own taints
      expression: >-
        variables.oldTaints.filter(t, !(t.key in variables.taintKeys)) ==
        variables.newTaints.filter(t, !(t.key in variables.taintKeys))
    - message: an agent may set no taint that evicts
      expression: variables.newTaints.all(t, t.effect != "NoExecute" || t in variables.oldTaints)
    - message: an agent may change only Plimsoll's own labels
      expression: >-
        [variables.oldLabels, variables.newLabels].all(m, m.all(k,
          variables.oldLabels[?k] == variables.newLabels[?k] ||
          k.matches(variables.labelKeys)))
    - message: an agent may change only Plimsoll's own conditions
      expression: >-
        variables.oldConditions.all(c, c in variables.newConditions ||
        (!(c.type in ["Ready","MemoryPressure","DiskPressure","PIDPressure","NetworkUnavailable"]) &&
        dyn(oldObject).metadata.?managedFields.orValue([]).exists(m, m.?manager.orValue("") == "plimsoll" &&
        m.?fieldsV1[?"f:status"][?"f:conditions"][?('k:{"type":"' + c.type + '"}')][?"f:lastHeartbeatTime"].hasValue()))) &&
        variables.newConditions.all(c, c in variables.oldConditions)
    - message: an agent may change no metadata of a Node but labels
      expression: >-
        [dyn(oldObject.metadata), dyn(object.metadata)].all(m, m.all(k,
          dyn(oldObject.metadata)[?k] == dyn(object.metadata)[?k] ||
          k in ["managedFields","resourceVersion","generation","labels"]))
    - message: an agent may change nothing in a Node's spec but taints
      expression: >-
        [dyn(oldObject.spec), dyn(object.spec)].all(m, m.all(k,
          dyn(oldObject.spec)[?k] == dyn(object.spec)[?k] ||
          k == "taints"))
    - message: an agent may change nothing in a Node's status but conditions
      expression: >-
        [dyn(oldObject.status), dyn(object.status)].all(m, m.all(k,
          dyn(oldObject.status)[?k] == dyn(object.status)[?k] ||
          k == "conditions"))
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-events
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-this-account
      expression: request.userInfo.username == "system:serviceaccount:plimsoll:plimsoll"
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [events]}
  variables:
    - name: node
      expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"][0].orValue("")
  validations:
    - message: an agent may write only Plimsoll's Events about the Node that its pod runs on, or from there about a pod
      expression: >-
        [dyn(object), dyn(oldObject)].all(e, e == null ||
        ("plimsoll" in [e.source.?component.orValue(""), e.?reportingComponent.orValue("")] &&
        (e.involvedObject.?kind.orValue("") == "Pod" ?
        variables.node != "" && e.source.?host.orValue("") == variables.node && e.metadata.name.startsWith("plimsoll.") :
        e.involvedObject.?kind.orValue("") == "Node" && e.involvedObject.name == variables.node && request.namespace == "default")))
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-slots
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-this-account
      expression: request.userInfo.username == "system:serviceaccount:plimsoll:plimsoll"
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [leases]}
  variables:
    - name: node
      expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"][0].orValue("")
    - name: old
      expression: 'oldObject == null ? "" : oldObject.?spec.?holderIdentity.orValue("")'
    - name: new
      expression: object.?spec.?holderIdentity.orValue("")
    - name: claims
      expression: variables.node != "" && variables.new.startsWith(variables.node + "/")
    - name: labels
      expression: dyn(object).metadata.?labels.orValue({})
    - name: prefix
      expression: >-
        variables.labels[?"plimsoll/slots"].orValue("") == "plimsoll" ? "plimsoll-slot-" :
        variables.labels[?"plimsoll/repair-slots"].orValue("") == "plimsoll" ? "plimsoll-repair-slot-" : ""
    - name: index
      expression: object.metadata.name.replace(variables.prefix, "", 1)
  validations:
    - message: an agent may write no Lease but a slot
      expression: variables.prefix != ""
    - message: an agent may make only the slots that the budget has
      expression: >-
        oldObject != null || (variables.claims && object.metadata.name.startsWith(variables.prefix) &&
        variables.index.matches("^(0|[1-9][0-9]{0,2})$") && int(variables.index) < 200)
    - message: an agent may claim a slot only for its own Node
      expression: variables.claims || (variables.new == "" && variables.node != "")
    - message: an agent may not take a slot that is held by something other than a Node
      expression: variables.old == "" || variables.old.contains("/")
    - message: an agent may change no metadata of a slot but its pool
      expression: >-
        oldObject == null || (
        [dyn(oldObject.metadata), dyn(object.metadata)].all(m, m.all(k,
          dyn(oldObject.metadata)[?k] == dyn(object.metadata)[?k] ||
          k in ["managedFields","resourceVersion","generation","annotations"])) &&
        [dyn(oldObject).metadata.?annotations.orValue({}), dyn(object).metadata.?annotations.orValue({})].all(m, m.all(k,
          dyn(oldObject).metadata.?annotations.orValue({})[?k] == dyn(object).metadata.?annotations.orValue({})[?k] ||
          k == "plimsoll/pool")))
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-records
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-this-account
      expression: request.userInfo.username == "system:serviceaccount:plimsoll:plimsoll"
  matchConstraints:
    resourceRules:
      - {apiGroups: [history.plimsoll], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [faultrecords]}
  variables:
    - name: node
      expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"][0].orValue("")
    - name: isOwn
      expression: variables.node != "" && [dyn(object), dyn(oldObject)].all(r, r == null || r.spec.node == variables.node)
    - name: markedAt
      expression: >-
        dyn(object).metadata.?managedFields.orValue([]).filter(m,
        m.?fieldsV1[?"f:metadata"][?"f:labels"][?"f:plimsoll/expired"].hasValue()).map(m, timestamp(m.time))
    - name: isMarked
      expression: '"plimsoll/expired" in dyn(oldObject).metadata.?labels.orValue({})'
  validations:
    - message: an agent may write only its own Node's records, and delete another's only once that has expired
      expression: >-
        variables.isOwn || (request.operation == "DELETE" && variables.isMarked) ||
        (request.operation == "UPDATE" && dyn(object).spec == dyn(oldObject).spec &&
        (variables.isMarked || (variables.markedAt.size() > 0 &&
        variables.markedAt.all(t, t - timestamp(string(dyn(oldObject).spec.lastSeen)) > duration("2160h")))))
    - message: an agent may give a record no annotation, finalizer or owner
      expression: >-
        object == null || ["annotations", "finalizers", "ownerReferences"].all(k,
        dyn(object.metadata)[?k] == (oldObject == null ? optional.none() : dyn(oldObject.metadata)[?k]))
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-devices
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-this-account
      expression: request.userInfo.username == "system:serviceaccount:plimsoll:plimsoll"
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [devicetaintrules]}
  variables:
    - name: node
      expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"][0].orValue("")
    - name: specs
      expression: '[dyn(object), dyn(oldObject)].filter(r, r != null).map(r, r.spec)'
  validations:
    - message: an agent may taint only one device at a time, in the pool of the Node that its pod runs on
      expression: >-
        variables.node != "" && variables.specs.all(s,
        s.?deviceSelector.?pool.orValue("") == variables.node && has(s.deviceSelector.driver) && has(s.deviceSelector.device))
    - message: an agent may give a device only Plimsoll's own taints, and none that evicts
      expression: variables.specs.all(s, s.taint.effect == "NoSchedule" && s.taint.key in ["plimsoll/cpu-contention","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-cpu-contention","plimsoll/memory-contention","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-memory-contention","plimsoll/io-contention","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-io-contention","plimsoll/gpu-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-gpu-fault","plimsoll/fpga-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-fpga-fault","plimsoll/rdma-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-rdma-fault","plimsoll/pcie-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-pcie-fault","plimsoll/memory-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-memory-fault","plimsoll/storage-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-storage-fault","plimsoll/kernel-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-kernel-fault","plimsoll/runtime-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-runtime-fault","plimsoll/custom-fault","status-taint.cluster-autoscaler.kubernetes.io/plimsoll-custom-fault"])
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-holders
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-this-account
      expression: request.userInfo.username == "system:serviceaccount:plimsoll:plimsoll"
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [leases]}
    objectSelector:
      matchLabels:
        plimsoll/slots: plimsoll
  paramKind: {apiVersion: v1, kind: Node}
  variables:
    - name: node
      expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"][0].orValue("")
  validations:
    - message: an agent may take another's slot only once that Node is gone or cordoned
      expression: >-
        params.metadata.name == variables.node || dyn(params).?spec.?unschedulable.orValue(false) || oldObject.?spec.?holderIdentity.orValue("") != params.metadata.name + "/" + string(dyn(params.metadata).uid)
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: plimsoll-repair-holders
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-this-account
      expression: request.userInfo.username == "system:serviceaccount:plimsoll:plimsoll"
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [leases]}
    objectSelector:
      matchLabels:
        plimsoll/repair-slots: plimsoll
  paramKind: {apiVersion: v1, kind: Node}
  variables:
    - name: node
      expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"][0].orValue("")
  validations:
    - message: an agent may take another's slot only once that Node is gone
      expression: >-
        params.metadata.name == variables.node || oldObject.?spec.?holderIdentity.orValue("") != params.metadata.name + "/" + string(dyn(params.metadata).uid)
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-node
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: plimsoll-node
  validationActions: [Deny]
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-events
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: plimsoll-events
  validationActions: [Deny]
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-slots
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: plimsoll-slots
  validationActions: [Deny]
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-records
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: plimsoll-records
  validationActions: [Deny]
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-devices
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: plimsoll-devices
  validationActions: [Deny]
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-holders
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: plimsoll-holders
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        plimsoll/hard-taint: "true"
---
# Source: plimsoll/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: plimsoll-repair-holders
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: plimsoll-repair-holders
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchLabels:
        plimsoll/repair-slots: plimsoll
