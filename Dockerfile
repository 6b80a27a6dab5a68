# The lean server. docs/serving.md says how to run it.
FROM python:3.12-slim

COPY . /tmp/source
RUN python /tmp/source/tools/install-lean --no-cache-dir && rm -r /tmp/source

RUN useradd --create-home --uid 10001 darknet && install -d -o darknet /cache
USER 10001
ENV DARKNET_PY_CACHE=/cache
EXPOSE 8000
ENTRYPOINT ["darknet-py", "serve", "--host", "0.0.0.0"]
CMD ["--model", "codes"]
