# From the checkout's root:
#   docker build -f deploy/Dockerfile --target cpu -t cloudtracks:cpu .
#   docker build -f deploy/Dockerfile --target cuda -t cloudtracks:cuda .
FROM python:3.12-slim AS base
ENV PYTHONUNBUFFERED=1 DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false \
    UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /app
# rasterio's wheel needs libexpat, which the slim image lacks.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/*
# runs/ is where the deployments write unless they are told otherwise.
RUN pip install --no-cache-dir "uv>=0.8" \
    && useradd --create-home --uid 1000 cloudtracks \
    && install -d -o 1000 -g 1000 /data \
    && ln -s /data runs
COPY pyproject.toml README.md prefect.yaml ./
COPY cloudtracks cloudtracks
COPY flows flows
COPY deploy/stack.py deploy/
RUN uv pip install ".[flows,dask,s3,ships]"

# CUDA and cuDNN come as wheels. The host supplies only the driver.
FROM base AS cuda
RUN uv pip install ".[mmdet]" \
    && uv pip uninstall onnxruntime \
    && uv pip install "onnxruntime-gpu[cuda,cudnn]>=1.22"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000:1000
CMD ["cloudtracks", "--help"]

FROM base AS cpu
USER 1000:1000
CMD ["cloudtracks", "--help"]
