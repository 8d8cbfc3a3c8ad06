# The runtime image, in a registry that the nodes can pull from. It is the server, and its pools' `runtime_image`.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets, for the server's pod. Workloads use their pool's `pull_secrets`.
imagePullSecrets: []

workloads:
  # Namespaces that exist, in which pools may run. The first is that of a pool that names none.
  # With none, the chart makes NAMESPACE-workloads, and leaves it when it is uninstalled.
  namespaces: []
  # Labels for the namespace that the chart makes, such as pod-security.kubernetes.io/enforce.
  namespaceLabels: {}
  # Whether workloads may also run in the server's own pod, as the pool `local`. They can then read all of its state.
  inServerPod: false

server:
  # The gateway's address as callers know it. By default the Ingress's, or else the host name that the caller used.
  url: ""
  # A kubernetes.io/tls Secret. All of the server's ports then speak only TLS.
  tlsSecret: ""
  # For snapshots and caches. Keep it under state.size, which also has to hold logs and runs' outputs.
  diskBudget: 20GiB
  # As in a container's spec, as for a proxy. Workloads and their environments take their pool's `env`.
  env: []
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
  # The user and group of the server and its files. null leaves them to the image or the platform.
  user: 10001
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

# The volume for the database, snapshots, logs and outputs. It is left when the chart is uninstalled.
state:
  size: 50Gi
  storageClass: ""
  existingClaim: ""

service:
  type: ClusterIP
  annotations: {}
  # Each notebook has a port of its own, from 8760. The Service and the Ingress carry this many.
  notebooks: 10

ingress:
  enabled: false
  className: ""
  annotations: {}
  # Users' containers serve pages from the gateway's host, so the control API needs another.
  gatewayHost: ""
  # Leave it out to keep the control API inside the cluster.
  apiHost: ""
  # With {port} in it, as in notebook-{port}.example.com. Leave it out to keep notebooks inside the cluster.
  notebookHost: ""
  # A kubernetes.io/tls Secret for all of those hosts.
  tlsSecret: ""

serviceAccount:
  annotations: {}

rbac:
  # Read the cluster's nodes: for `gpu.type`, for checks at apply, for prices, and to say why a pod is pending.
  readNodes: true
  # List the pods of all namespaces, to tell what else holds a node's GPUs, and so what its free ones cost.
  # Their specs may have secrets in them.
  readAllPods: false

networkPolicy:
  # Workloads' pods take connections only from the server, but for ranks from each other and the depot from all.
  enabled: true
