FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python scripts/fetch_uv.py /usr/local/bin/uv \
    && UV_PROJECT_ENVIRONMENT=/opt/tailboard \
       uv sync --frozen --no-dev --no-editable --compile-bytecode --no-cache

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 tailboard \
    && install --directory --owner tailboard --mode 0700 /data /home/tailboard/.ssh
COPY --from=build /opt/tailboard /opt/tailboard
ENV PATH=/opt/tailboard/bin:$PATH TAILBOARD_DATA=/data PYTHONUNBUFFERED=1
USER tailboard
WORKDIR /home/tailboard
EXPOSE 8765
CMD ["tailboard", "service", "web", "--bind", "0.0.0.0"]
