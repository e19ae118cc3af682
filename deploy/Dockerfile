# One image for the API, the task workers, the crawl and backups. The context is the repository.
FROM python:3.13-slim

# RENDER=1 adds Crawl4AI and Chromium, for tasks with `render: true`.
ARG RENDER=
# libarchive unpacks RAR and 7z attachments.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libarchive-tools \
        ${RENDER:+chromium fonts-noto-cjk} \
    && rm -rf /var/lib/apt/lists/*

COPY LICENSE MANIFEST.in README.md pyproject.toml setup.cfg /src/
COPY scrapy_nhsa /src/scrapy_nhsa
# OCR=1 adds the reading of scans and pictures.
ARG OCR=
RUN pip install --no-cache-dir "/src[all${RENDER:+,render}${OCR:+,ocr}]" && rm -rf /src

RUN useradd --create-home --uid 10001 nhsa && install -d -o nhsa -g nhsa /app /data /backups
USER nhsa
RUN scrapy nhsa init /app
WORKDIR /app

# Who can reach the port is decided where it is published.
ENV NHSA_DATA_DIR=/data NHSA_API_ALLOW_HTTP=1 PYTHONUNBUFFERED=1
EXPOSE 8081
CMD ["scrapy", "nhsa", "serve", "--host", "0.0.0.0"]
