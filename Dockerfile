# Serves a detector from the slim install. docs/installation.md has the commands to build and run it.
FROM python:3.14-slim AS build

# A comma-separated subset of video,heic. Their wheels bundle GPL codecs: see docs/licenses.md.
ARG EXTRAS=""
# The pretrained detector to download into the image, or "" for none.
ARG DETECTOR=face

WORKDIR /opt/source
COPY . .
RUN python -m venv --without-pip /opt/lbpnet/venv \
    && python -m pip --python /opt/lbpnet/venv/bin/python install --no-cache-dir \
        --constraint constraints.txt "./slim${EXTRAS:+[${EXTRAS}]}"

# Loading the detector fills the cache, so that a container needs no network and no writable directory.
ENV XDG_CACHE_HOME=/opt/lbpnet/cache
RUN if [ -n "${DETECTOR}" ]; then \
        /opt/lbpnet/venv/bin/python -P -c "import lbpnet_jax; lbpnet_jax.load('${DETECTOR}')"; \
    fi \
    && chmod -R a+rX /opt/lbpnet

FROM python:3.14-slim

ARG DETECTOR=face
COPY --from=build /opt/lbpnet /opt/lbpnet
ENV PATH=/opt/lbpnet/venv/bin:${PATH} XDG_CACHE_HOME=/opt/lbpnet/cache DETECTOR=${DETECTOR}
USER 10001:10001
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import http.client, sys; server = http.client.HTTPConnection('127.0.0.1', 8000); server.request('GET', '/healthz'); sys.exit(server.getresponse().status != 200)"]
# The container's arguments are further flags of `serve`. `exec` lets SIGTERM reach the server.
ENTRYPOINT ["sh", "-c", "exec lbpnet serve \"${DETECTOR:?Set DETECTOR to the path of a detector}\" --host=0.0.0.0 \"$@\"", "sh"]
