"""Good files with many features each, for the fuzzers to bend."""

PROJECT = """\
project: search
budget: {limit: 500 a month, warn_at: 80%}
x-usual: &usual {cpu: 2, memory: 4GiB, env: {MODE: fast}}
pools:
  local: {price: 0.40}
  lab:
    kind: kubernetes
    context: lab
    namespace: ml
    registry: example.com/acme
    node_selector: {pool: pool1}
    tolerations: [{key: sku, value: pool1, effect: NoSchedule}]
  burst: {kind: aws, region: us-east-1, machine: g6.xlarge, stop_after: 10m}
  big: {kind: gcp, project: acme-ml, zone: us-central1-a, machine: a2-highgpu-8g}
endpoints:
  sentiment:
    model: hf:acme/sentiment
    gpu: {memory: 2GiB}
    schedule: Mon-Fri 08:00-18:00 Europe/Berlin
    off_hours: on_demand
  ranker:
    <<: *usual
    model: ranker.py:Ranker
    files: s3://acme-models/ranker/
    python: "3.11"
    requirements: [torch==2.6.0, "numpy>=2"]
    sleep_after: 5m
    replicas: {min: 0, max: 4}
  legacy: {run: python app.py --port $PORT, health: /health, expires: 2d, secrets: [API_KEY]}
  chat: {pool: lab, model: "hf:acme/chat", engine: vllm, gpu: {count: 1, type: [L4, A10G]}}
  ocr:
    pool: burst
    image: nvidia/cuda:12.4.1-runtime-ubuntu22.04
    args: [--workers, "1"]
    port: 8000
    volumes: ["cache:/cache"]
    gpu: 1
jobs:
  finetune:
    pool: big
    run: python train.py
    gpu: 2
    shm: 1GiB
    timeout: 12h
    retries: 1
    cron: 0 3 * * * Europe/Berlin
    data: {inputs: "gs://acme-data/train/"}
pipelines:
  release:
    steps:
      lint: {run: ruff check .}
      train: {run: python train.py, gpu: 1, after: [lint]}
      ship: {deploy: ranker, after: [train]}
notebooks:
  scratch: {pool: burst, gpu: 1, sleep_after: 1h}
"""

# Each has slips that `--fix` repairs.
MANIFESTS = [
    """\
apiVersion: apps/v1  # kept
kind: Deployment
metadata: {name: chat}
spec:
  replicas: 2
  selector: {matchLabels: {app: chat}}
  template:
    metadata:
      labels: {app: chat}
    spec:
      nodeSelector: {pool: gpu}
      containers:
      - name: main
        image: vllm/vllm-openai:v0.8.5
        args: [--model, acme/chat, --tensor-parallel-size, "2"]
        env:
        - {name: NOTE, value: 'it''s'}
        ports: [{containerPort: 8000}]
        readinessProbe: {httpGet: {path: /health, port: 8000}, periodSeconds: 5}
        resources:
          requests:
            nvidia.com/gpu: 2  # cards
            memory: 16Gi
""",
    """\
---
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": {"tolerations": [], "containers": [
  {"name": "a", "image": "pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime", "resources": {"limits": {"gpu": 1}}}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - &trainer
              name: train
              image: nvcr.io/nvidia/pytorch:24.01-py3
              command:
                - sh
                - -c
                - |
                  torchrun --nproc-per-node 2 train.py
              resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2, memory: 512m}}
""",
]
NODE = {
    "kind": "Node",
    "metadata": {"name": "a", "labels": {"pool": "gpu", "nvidia.com/gpu.product": "NVIDIA-L4"}},
    "spec": {"taints": [{"key": "sku", "value": "gpu", "effect": "NoSchedule"}]},
    "status": {"allocatable": {"cpu": "32", "memory": "128Gi", "pods": "110", "nvidia.com/gpu": "4"}},
}

REQUIREMENTS = """\
# pinned
--extra-index-url https://example.com/whl/cu124
-f wheels
-c constraints.txt
torch==2.6.0+cu124 ; python_version >= "3.9" \\
    --hash=sha256:abc
jax[cuda12]>=0.4.30,<0.6
tensorflow[and-cuda]~=2.16.1  # why
cupy-cuda12x
onnxruntime-gpu!=1.18.*
flash-attn @ https://example.com/flash_attn-2.7.4+cu12torch2.6-cp311-cp311-linux_x86_64.whl
-e ./wheels
vllm===0.8.5
"""
DOCKERFILE = """\
# escape=\\
ARG CUDA=12.4.1
FROM --platform=$TARGETPLATFORM nvidia/cuda:${CUDA:-11.8.0}-devel-ubuntu22.04 AS build
ARG CUDA
ENV TORCH_CUDA_ARCH_LIST="7.5;8.0 8.6+PTX" SHORT=${CUDA%.*} PIP_INDEX_URL=https://example.com/whl/cu118
WORKDIR /app
COPY requirements.txt constraints.txt ./
RUN --mount=type=bind,source=.,target=/src cd /src && pip install -r requirements.txt \\
    && uv pip install torch==2.5.1 --index-url https://example.com/whl/cu${SHORT//./} > /dev/null
RUN <<END
conda install -y pytorch=2.4 pytorch-cuda=12.1 -c pytorch
python3.11 -m pip uninstall -y torch
END
FROM pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime
COPY --from=build /opt/venv /opt/venv
RUN ["pip", "install", "jax[cuda12]==0.4.30", "torchvision"]
"""
