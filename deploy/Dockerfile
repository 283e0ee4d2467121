# From the project's root: docker build --file deploy/Dockerfile --tag REGISTRY/hutch:TAG .
ARG PYTHON=python:3.14-slim
# Keep kubectl within one minor version of the cluster.
ARG KUBECTL=registry.k8s.io/kubectl:v1.34.0

FROM ${KUBECTL} AS kubectl

FROM ${PYTHON}
COPY --from=kubectl /bin/kubectl /usr/local/bin/kubectl
COPY pyproject.toml README.md LICENSE /tmp/hutch/
COPY src /tmp/hutch/src
RUN pip install --no-cache-dir /tmp/hutch && rm -r /tmp/hutch
USER 1000:1000
ENV HOME=/tmp
ENTRYPOINT ["hutch"]
