# Build from the repository's root: docker build -f deploy/Dockerfile -t tradewarden .
FROM python:3.12-slim AS build
RUN python -m venv /opt/tradewarden
WORKDIR /source
COPY pyproject.toml README.md ./
COPY docs docs
COPY tradewarden tradewarden
RUN /opt/tradewarden/bin/pip install --no-cache-dir .

FROM python:3.12-slim
RUN useradd --uid 10001 --home-dir /var/lib/tradewarden --create-home --shell /usr/sbin/nologin tradewarden
COPY --from=build /opt/tradewarden /opt/tradewarden
ENV PATH=/opt/tradewarden/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    PYTHONDONTWRITEBYTECODE=1 \
    TRADEWARDEN_HOME=/var/lib/tradewarden
USER 10001
WORKDIR /var/lib/tradewarden
VOLUME /var/lib/tradewarden
EXPOSE 9464
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/healthz' % (os.environ.get('TRADEWARDEN_METRICS_PORT') or 9464), timeout=4)"]
ENTRYPOINT ["tradewarden"]
