import pytest

from stoker.facts.cards import card_kinds
from tests.importing.files import GPU, IMAGE, cron_job, deployment, imported, job, manifest, secret, template, variables

PORTS = [{"name": "metrics", "containerPort": 9090}, {"name": "web", "containerPort": 8000}]


def service(target, selector="ocr", **spec):
    return manifest(
        "Service", "v1", {"selector": {"app": selector}, "ports": [{"port": 80, "targetPort": target}], **spec}
    )


def test_a_deployment_with_its_service_and_its_autoscaler():
    target = {"kind": "Deployment", "name": "ocr"}
    scaler = manifest(
        "HorizontalPodAutoscaler", "autoscaling/v2", {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 5}
    )
    done = imported(deployment(ports=PORTS), service("web", type="LoadBalancer"), scaler, service(1, selector="other"))
    assert done.only == {"image": IMAGE, "port": 8000, "replicas": {"min": 2, "max": 5}}
    assert set(done.losses) == {"containers[0].ports[0]", "spec.type", "spec.metrics"}
    assert "Service ocr: It leads to no Deployment" in done.remarks
    assert done.code == 0


def test_a_deployment_stays_awake_unless_it_was_scaled_to_zero():
    awake, asleep = imported(deployment()), imported(deployment({"replicas": 0}))
    assert awake.project.endpoints["ocr"].replicas.min == 1
    assert "`replicas` keeps ocr running" in awake.remarks
    assert asleep.project.endpoints["ocr"].replicas.min == 0
    assert "a request wakes it" in asleep.losses["spec.replicas"]
    assert imported(deployment({"replicas": 500})).only["replicas"] == 64


def test_a_sidecar_makes_a_group_led_by_the_container_that_the_service_reaches():
    sidecar = {"name": "proxy", "image": "nginx", "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 1}}}
    both = deployment(ports=PORTS[1:], resources={"limits": {"cpu": 4, "nvidia.com/gpu": 1}})
    both["spec"]["template"]["spec"]["containers"].append(sidecar)
    done = imported(both, service(80))
    assert list(done.only["containers"].items()) == [
        ("proxy", {"image": "nginx", "port": 80, "gpu": False}),
        ("main", {"image": IMAGE, "port": 8000}),
    ]
    assert (done.only["cpu"], list(done.losses)) == (4, ["containers[1].resources.limits.cpu"])


@pytest.mark.parametrize("word", [True, "yes", "perhaps"])
def test_a_suspended_cron_job_does_not_start_firing(word):
    done = imported(cron_job(suspend=word, timeZone="Europe/Berlin"))
    assert done.project.jobs["ocr"].cron is None
    assert 'add cron: "0 3 * * * Europe/Berlin"' in done.losses["spec.schedule"]


def test_a_cron_job_keeps_its_times():
    assert imported(cron_job(suspend=False, schedule="0 3 ? * 1-5")).only["cron"] == "0 3 * * 1-5"
    assert imported(cron_job(schedule="CRON_TZ=Asia/Tokyo @daily")).project.jobs["ocr"].cron.zone == "Asia/Tokyo"
    unknown = imported(cron_job(schedule="@every 1h", concurrencyPolicy="Replace"))
    assert "cron" not in unknown.only
    assert set(unknown.losses) == {"spec.schedule", "spec.concurrencyPolicy"}


def test_cron_steps_that_kubernetes_counts_otherwise_are_written_out():
    """With */2 it runs when either day fits, and Stoker when both do."""
    done = imported(cron_job(schedule="0 3 */2 * 1"))
    assert done.only["cron"] == "0 3 1-31/2 * 1"


def test_a_job_keeps_kubernetes_six_retries():
    assert imported(job({"backoffLimit": None})).only["retries"] == 6


def test_secrets_become_references_and_their_values_are_never_printed():
    holder = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"API_KEY": "hunter2"}}
    holder |= {"data": {"tls.key": "aHVudGVyMg=="}}
    env = variables(DB=secret("db", "password"), A=secret("one", "TOKEN"), B=secret("two", "TOKEN"))
    done = imported(job(env=env, envFrom=[{"secretRef": {"name": "keys"}}], metadata={"namespace": "ml"}), holder)
    assert done.only["secrets"] == {"API_KEY": "API_KEY", "DB": "DB", "A": "TOKEN", "B": "TWO_TOKEN"}
    assert (
        "kubectl get secret db -n ml -o 'jsonpath={.data.password}' | base64 -d | stoker secret set DB" in done.remarks
    )
    assert "'tls.key' can't name a variable" in done.losses["containers[0].envFrom[0]"]
    assert not any(value in done.text + done.remarks for value in ("hunter2", "aHVudGVyMg"))


def test_a_config_map_among_the_files_gives_its_values():
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"A": "1", "unused": "2"}}
    env = variables(
        X={"configMapKeyRef": {"name": "c", "key": "A"}}, Y={"configMapKeyRef": {"name": "gone", "key": "A"}}
    )
    done = imported(job(env=env), settings)
    assert done.only["env"] == {"X": "1"}
    assert set(done.losses) == {"containers[0].env[1]", "data.unused"}


def test_what_stoker_cannot_take_is_listed_at_its_line_and_the_rest_is_kept():
    text = f"""kind: Job
apiVersion: batch/v1
metadata: {{name: Night_Run, namespace: $NS}}
spec:
  template:
    spec:
      tolerations:
      - {{key: "not a key"}}
      - {{key: sku, value: gpu}}
      containers:
      - image: {IMAGE}
        resources: {{limits: {{cpu: 5000, memory: lots}}}}
        env: [{{name: a.b, value: x}}, {{name: CUDA_VISIBLE_DEVICES, value: "0"}}, {{name: OK, value: 1}}]
        securityContext: {{capabilities: {{add: [NO_SUCH, IPC_LOCK]}}}}
"""
    done = imported(text)
    assert done.only == {"image": IMAGE, "env": {"OK": "1"}, "cap_add": ["IPC_LOCK"], "retries": 6}
    assert (done.code, done.pool, list(done.data["jobs"])) == (0, {"tolerations": ["sku=gpu"]}, ["night-run"])
    assert len(done.losses) == 7
    assert "<stdin>:8: tolerations[0]: 'not a key' is not a Kubernetes key." in done.remarks


@pytest.mark.parametrize("count", ["0.5", "$N", 100])
def test_a_workload_is_never_imported_without_its_gpu(count):
    done = imported(job(resources={"limits": {"nvidia.com/gpu": count}}), job(metadata={"name": "other"}))
    assert (done.code, list(done.data["jobs"])) == (1, ["other"])
    assert "Job ocr: containers[0].resources.limits.nvidia.com/gpu: " in done.remarks


def test_workloads_that_are_placed_alike_share_a_pool_named_for_what_sets_it_apart():
    taints = [{"key": "sku", "value": "gpu", "effect": "NoSchedule"}, {"key": "spot", "operator": "Exists"}]
    own = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
    on = {"nodeSelector": {"agentpool": "a100s"}, "tolerations": taints}
    done = imported(
        deployment(pod=on | {"runtimeClassName": "nvidia", "tolerations": [own, *reversed(taints)]}, resources=GPU),
        job(pod=on, metadata={"name": "cpu", "labels": {"kueue.x-k8s.io/queue-name": "q"}}),
        job(pod=on, metadata={"namespace": "team"}),
        job(resources={"limits": {"nvidia.com/mig-1g.10gb": 1}}, metadata={"name": "slice"}),
    )
    assert done.data["pools"]["a100s"] == {
        "kind": "kubernetes",
        "node_selector": {"agentpool": "a100s"},
        "tolerations": ["spot", "sku=gpu:NoSchedule"],
        "runtime_class": "nvidia",
        "queue": "q",
    }
    pools = {name: keys["pool"] for name, keys in done.data["jobs"].items()}
    assert pools == {"cpu": "a100s", "ocr-team": "a100s-team", "slice": "mig-1g-10gb"}


@pytest.mark.parametrize(
    ("label", "value", "gpu"),
    [
        ("cloud.google.com/gke-accelerator", "nvidia-tesla-a100", "A100-40GB"),
        ("karpenter.k8s.aws/instance-gpu-name", "a10g", "A10G"),
        ("nvidia.com/gpu.product", "Tesla-T4", "T4"),
        ("nvidia.com/gpu.product", "Tesla-T4-SHARED", 1),
        ("nvidia.com/gpu.product", "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", 1),
        ("nvidia.com/gpu.product", "Unheard-Of", 1),
    ],
)
def test_a_card_label_becomes_a_type_if_that_says_as_much(label, value, gpu):
    done = imported(job(pod={"nodeSelector": {label: value}}, resources=GPU))
    assert (done.only["gpu"], done.pool) == (gpu, {"node_selector": {label: value}} if gpu == 1 else {})


def test_every_known_card_can_be_written_as_a_type():
    labels = [{"nvidia.com/gpu.product": card.full_name.replace(" ", "-")} for card in card_kinds()[::4]]
    done = imported(*(job(pod={"nodeSelector": each}, resources=GPU) for each in labels))
    assert [spec.gpu.types for spec in done.project.jobs.values()] == [
        (card.name.upper(),) for card in card_kinds()[::4]
    ]


def test_an_affinity_to_its_own_pods_is_left_out_since_no_node_would_meet_it():
    term = {"labelSelector": {"matchLabels": {"app": "ocr"}}, "topologyKey": "zone"}
    done = imported(job(pod={"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}))
    assert done.pool == {}
    assert "own labels" in done.losses["affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution"]


def test_what_pytorch_roles_do_not_share_is_listed():
    roles = {
        "Master": {"template": template(args=["--lead"], resources=GPU)},
        "Worker": {"replicas": 3, "template": template(args=["--follow"], resources=GPU)},
    }
    done = imported(manifest("PyTorchJob", "kubeflow.org/v1", {"pytorchReplicaSpecs": roles}))
    assert done.only == {"image": IMAGE, "args": "--follow", "distributed": 4, "gpu": 1}
    assert done.losses == {"containers[0].args": "All ranks are alike in this, so the master gets what the worker has."}


def inference_service(**model):
    return manifest("InferenceService", "serving.kserve.io/v1beta1", {"predictor": {"maxReplicas": 1, "model": model}})


def test_kserves_models_are_served_by_stoker_or_by_vllm():
    iris = imported(inference_service(modelFormat={"name": "sklearn"}, storageUri="gs://acme/iris"))
    assert iris.only == {"model": "gs://acme/iris", "gpu": 0, "replicas": 1}
    args = ["--model_name=chat", "--model_id=Qwen/Qwen3-8B", "--max_model_len", "4096"]
    chat = imported(inference_service(modelFormat={"name": "huggingface"}, args=args, resources=GPU))
    expected = {"model": "hf:Qwen/Qwen3-8B", "engine": "vllm", "args": "--max_model_len 4096", "aliases": ["chat"]}
    assert chat.only == expected | {"gpu": 1, "replicas": 1}
    args = ["--task=sequence_classification", "--disable_lower_case"]
    bert = imported(
        inference_service(modelFormat={"name": "huggingface"}, storageUri="hf://a/b:v1", args=args, resources=GPU)
    )
    assert bert.only == {"model": "hf:a/b@v1", "task": "text-classification", "gpu": 1, "replicas": 1}
    assert "--disable_lower_case" in bert.losses["spec.predictor.model.args"]


def test_what_another_imported_object_made_is_not_imported_twice():
    run = job(metadata={"name": "ocr-2930", "ownerReferences": [{"kind": "CronJob", "name": "ocr"}]})
    assert list(imported({"apiVersion": "v1", "kind": "List", "items": [cron_job(), run]}).data["jobs"]) == ["ocr"]
    assert list(imported(run).data["jobs"]) == ["ocr-2930"]


def test_a_count_may_have_a_point_and_one_that_is_no_number_is_listed():
    done = imported(deployment({"replicas": 2.0}, ports=[{"containerPort": 8000.0}]))
    assert (done.only["replicas"], done.only["port"], done.losses) == (2, 8000, {})
    assert imported(deployment({"replicas": "two"})).losses == {
        "spec.replicas": "This is not a whole number. Write one."
    }
