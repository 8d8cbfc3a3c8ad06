project: shop
pools:
  lab: {kind: kubernetes, namespace: ml, registry: example.com/acme}
endpoints:
  ranker: {pool: lab, run: python app.py, gpu: 1}
  chat: {pool: lab, model: "hf:Qwen/Qwen3-8B", engine: vllm, gpu: L4}
  ocr: {image: "example.com/acme/ocr:3", port: 8000}
jobs:
  finetune: {pool: lab, run: python train.py, gpu: 1}
  tune: {pool: lab, run: python train.py, sweep: {minimize: loss, space: {lr: [0.1, 0.01]}}}
pipelines:
  release:
    pool: lab
    steps:
      train: {run: python train.py, gpu: 1}
