# docker build --file infra/Dockerfile --tag panoworld:0.1.0 .
# One image for every role. PyTorch's wheels bring their CUDA libraries, so a GPU node needs only its driver.
FROM python:3.14-slim-trixie

# DeepSpeed and Triton compile kernels at run time, and KubeRay's probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY panoworld panoworld
COPY actors actors
COPY workflows workflows
# psycopg2 is for the MLflow server of compose.yaml.
RUN pip install --no-cache-dir --constraint requirements.lock ".[captions,metrics]" "psycopg2-binary>=2.9,<3" \
    && useradd --create-home --uid 1000 panoworld

USER 1000
WORKDIR /home/panoworld
ENV RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
CMD ["panoworld", "--help"]
