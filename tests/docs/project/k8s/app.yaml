apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: train, image: "example.com/acme/train:3", resources: {limits: {nvidia.com/gpu: 1}}}
