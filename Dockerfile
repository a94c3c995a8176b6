FROM python:3.13-slim AS build
RUN python -m venv /opt/oddsmith
ENV PATH=/opt/oddsmith/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
# With the service's three extras, so that one image gives the service and its cluster the very same releases.
COPY requirements-cluster.txt requirements-export.txt requirements-text.txt ./
RUN pip install -r requirements-cluster.txt -r requirements-export.txt -r requirements-text.txt
COPY . .
RUN pip install --no-deps . && pip uninstall --yes pip

FROM python:3.13-slim
RUN useradd --uid 10001 --no-create-home oddsmith && install -d -o oddsmith /data
COPY --from=build /opt/oddsmith /opt/oddsmith
# The user has no home. An encoder is kept in the store, so its download need not last.
ENV PATH=/opt/oddsmith/bin:$PATH PYTHONUNBUFFERED=1 HF_HOME=/tmp/huggingface
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["oddsmith"]
CMD ["serve", "--host", "0.0.0.0"]
