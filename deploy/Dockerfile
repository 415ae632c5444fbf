# From the repository's root: docker build -f deploy/Dockerfile -t streamproc:0.1.0 .
# faust-streaming has no wheel for Linux on Arm, so the build stage is the image that has a compiler.
ARG PYTHON_VERSION=3.11.17

FROM python:${PYTHON_VERSION}-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY schemas schemas
COPY topics topics
COPY streamproc streamproc
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv --without-pip /opt/streamproc \
    && pip --python /opt/streamproc install --constraint constraints.txt '.[msk]'

FROM python:${PYTHON_VERSION}-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp streamproc \
    && install --directory --owner streamproc --group streamproc /var/lib/streamproc /var/lib/streamproc-archive
COPY --from=build /opt/streamproc /opt/streamproc
ENV PATH=/opt/streamproc/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    STREAMPROC_DATA_DIR=/var/lib/streamproc
USER 10001:10001
ENTRYPOINT ["streamproc"]
CMD ["worker"]
