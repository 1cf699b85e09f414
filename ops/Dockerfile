# Build from the top of the checkout: docker build --file ops/Dockerfile --tag scorestream .
FROM python:3.13 AS build
COPY . /source
RUN python -m venv /opt/scorestream \
    && /opt/scorestream/bin/pip install --no-cache-dir "/source[monitor,pdf,schema-registry,web]"

FROM python:3.13-slim
COPY --from=build /opt/scorestream /opt/scorestream
RUN useradd --uid 10001 --create-home scorestream
ENV PATH=/opt/scorestream/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/scorestream
ENTRYPOINT ["scorestream"]
CMD ["worker"]
