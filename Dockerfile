# One image for the broker and the operator. BASE is a Debian with Python 3.11 or later.
ARG BASE=python:3.13-slim

# The lists of requirements, apart, so that other edits to pyproject.toml install nothing anew.
FROM $BASE AS requirements
COPY pyproject.toml /
RUN python -c 'import pathlib, tomllib; \
pyproject = tomllib.loads(pathlib.Path("/pyproject.toml").read_text()); \
project = pyproject["project"]; \
needed = project["dependencies"] + project["optional-dependencies"]["operator"]; \
pathlib.Path("/run.txt").write_text("\n".join(needed)); \
pathlib.Path("/build.txt").write_text("\n".join(pyproject["build-system"]["requires"]))'

# pip and the compiler fill /opt/ottla from outside, and stay behind.
FROM $BASE AS tools
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
COPY --from=requirements /build.txt /
COPY constraints.txt /
ENV PIP_CONSTRAINT=/constraints.txt PIP_NO_CACHE_DIR=1
RUN python -m venv /build && /build/bin/pip install -r /build.txt \
    && python -m venv --without-pip /opt/ottla

FROM tools AS libraries
COPY --from=requirements /run.txt /
# The operator speaks plain JSON, so it loads none of the Kubernetes client's generated classes,
# which are half of all the libraries. `strip` can break a library that auditwheel has relinked.
RUN /build/bin/pip --python /opt/ottla/bin/python install --no-compile -r /run.txt \
    && cd /opt/ottla/lib/python*/site-packages \
    && find kubernetes/client/api kubernetes/client/models \
        kubernetes/aio/client/api kubernetes/aio/client/models \
        -type f ! -name __init__.py -delete \
    && find . -name '*.so' ! -path './confluent_kafka*' -exec strip --strip-debug {} + \
    && python -m compileall -q .

FROM tools AS package
WORKDIR /source
COPY . .
RUN /build/bin/pip wheel --no-build-isolation --no-deps --wheel-dir /wheel . \
    && /build/bin/pip --python /opt/ottla/bin/python install --no-compile --no-deps /wheel/*.whl \
    && python -m compileall -q /opt/ottla/lib

FROM $BASE
ENV PATH=/opt/ottla/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --user-group --no-create-home --no-log-init ottla \
    && install -d -o ottla -g ottla /var/lib/ottla
COPY --from=libraries /opt/ottla /opt/ottla
COPY --from=package /opt/ottla /opt/ottla
# The wheel builds even if compiling fails, and its broker would then be many times slower.
# These imports also leave bytecode for what Ottla uses of the standard library: the official base
# has none, and a pod cannot write any.
RUN python -c 'import ottla.cli.app, ottla.server.process, ottla_operator.main; \
from ottla.protocol.records import COMPILED; assert COMPILED, "not compiled"'
USER 10001:10001
WORKDIR /var/lib/ottla
ENTRYPOINT ["ottla"]
