"""Names and defaults that `stoker export` writes and `stoker import` recognises, and so have to agree."""

NAME, PROJECT = "app.kubernetes.io/name", "app.kubernetes.io/part-of"
QUEUE = "kueue.x-k8s.io/queue-name"

USUAL_GRACE = 30  # Kubernetes' seconds between SIGTERM and SIGKILL
PROBE_SECONDS = 10  # how long Stoker itself waits for a health route
OLD_POD_FIRST = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}  # a rollout that needs no spare card

OUTPUT, CHECKPOINT = "/mnt/stoker/output", "/mnt/stoker/checkpoint"
# A Job's `podFailurePolicy`: a pod that the cluster takes away has not failed.
PREEMPTIBLE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]}

KSERVE_CONTAINER, KSERVE_MODELS = "kserve-container", "/mnt/models"
KNATIVE_RETENTION = "autoscaling.knative.dev/scale-to-zero-pod-retention-period"
KNATIVE_DEADLINE = "serving.knative.dev/progress-deadline"

NOTEBOOK_HOME, NOTEBOOK_PORT = "/home/jovyan", 8888  # where Kubeflow's controller starts it, and looks for it
