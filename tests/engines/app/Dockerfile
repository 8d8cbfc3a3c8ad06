ARG REGISTRY
FROM $REGISTRY/python
COPY server.py nvidia-smi /usr/bin/
# As CUDA's images do.
ENV NVIDIA_VISIBLE_DEVICES=all
USER 1234
ENTRYPOINT ["python", "/usr/bin/server.py"]
