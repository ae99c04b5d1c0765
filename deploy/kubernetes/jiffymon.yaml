# Rendered from the chart's defaults by deploy/kubernetes/render.sh.
# It has no token, which everyone would know: the agents' records are open only
# to `kubectl exec` and `kubectl port-forward`.
# No image is published: docs/kubernetes.md says how to use your own.
apiVersion: v1
kind: Namespace
metadata:
  name: jiffymon
  labels:
    # The other levels of Pod Security forbid hostPID and host mounts.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jiffymon
  namespace: "jiffymon"
  labels:
    app.kubernetes.io/name: jiffymon
    app.kubernetes.io/instance: "jiffymon"
    app.kubernetes.io/component: agent
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jiffymon:jiffymon
  labels:
    app.kubernetes.io/name: jiffymon
    app.kubernetes.io/instance: "jiffymon"
    app.kubernetes.io/component: agent
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jiffymon:jiffymon
  labels:
    app.kubernetes.io/name: jiffymon
    app.kubernetes.io/instance: "jiffymon"
    app.kubernetes.io/component: agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jiffymon:jiffymon
subjects:
  - kind: ServiceAccount
    name: jiffymon
    namespace: "jiffymon"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jiffymon
  namespace: "jiffymon"
  labels:
    app.kubernetes.io/name: jiffymon
    app.kubernetes.io/instance: "jiffymon"
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: jiffymon
      app.kubernetes.io/instance: "jiffymon"
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jiffymon
        app.kubernetes.io/instance: "jiffymon"
        app.kubernetes.io/component: agent
      annotations:
        kubectl.kubernetes.io/default-container: agent
    spec:
      serviceAccountName: jiffymon
      automountServiceAccountToken: true
      # The pod's own /proc then shows the node's processes.
      hostPID: true
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      initContainers:
        # The kubelet creates a hostPath as root, and applies no fsGroup to it.
        - name: chown
          image: "localhost/jiffymon:devel"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          command: [/usr/local/bin/jiffymon-chown, "65532:65532", /var/lib/jiffymon]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 100m
              memory: 64Mi
          volumeMounts:
            - name: ledger
              mountPath: /var/lib/jiffymon
      containers:
        - name: agent
          image: "localhost/jiffymon:devel"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - agent
            - --listen=:14712
            - --kubernetes-api=in-cluster
          # Variables, not flags, so that commands under `kubectl exec` get them too.
          env:
            - name: JIFFYMON_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: JIFFYMON_CGROUP_ROOT
              value: /host/sys/fs/cgroup
            - name: JIFFYMON_KUBERNETES_LOG_DIR
              value: /host/var/log/containers
            - name: JIFFYMON_STATE_DIR
              value: /var/lib/jiffymon
          ports:
            - name: http
              containerPort: 14712
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 100m
              memory: 64Mi
          startupProbe:
            failureThreshold: 90
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cgroup
              mountPath: /host/sys/fs/cgroup
              readOnly: true
              recursiveReadOnly: IfPossible
            # Only the links' names are read. The logs they lead to are not mounted.
            - name: container-logs
              mountPath: /host/var/log/containers
              readOnly: true
            - name: ledger
              mountPath: /var/lib/jiffymon
      volumes:
        - name: cgroup
          hostPath:
            path: "/sys/fs/cgroup"
            type: Directory
        - name: container-logs
          hostPath:
            path: "/var/log/containers"
            type: Directory
        - name: ledger
          hostPath:
            path: "/var/lib/jiffymon-kubernetes"
            type: DirectoryOrCreate
