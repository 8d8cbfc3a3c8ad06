apiVersion: tekton.dev/v1
kind: Task
metadata: {name: release}
spec:
  stepTemplate:
    image: example.com/acme/train:3
    computeResources: {limits: {nvidia.com/gpu: 1}}
  steps:
    - {name: fetch, script: ./fetch}
    - {name: train, script: ./train}
