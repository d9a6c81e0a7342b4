# One image for the coordinator and the sites. Build it from the repository's root:
#   docker build --file deploy/Dockerfile --tag fedflock .
FROM python:3.12-slim

COPY pyproject.toml README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[flower]" \
    && rm -r /source \
    && install --directory --mode 1777 /cache

# Mount a volume here, and the pretrained weights and the features outlast the container.
ENV HOME=/cache XDG_CACHE_HOME=/cache USER=fedflock
USER 1000:1000
ENTRYPOINT ["fedflock"]
