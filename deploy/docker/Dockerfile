# From the repository's root:
#
#   docker build -f deploy/docker/Dockerfile -t hipfarm .
#
# That serves for coordinators and simulated devices. An agent's image needs the GPU runtime and whatever
# the suites link, so give it a base that has them, with glibc 2.36 or later:
#
#   --build-arg BASE=rocm/dev-ubuntu-24.04:6.4-complete
#   --build-arg BASE=nvidia/cuda:12.8.1-runtime-ubuntu24.04
ARG BASE=debian:trixie-slim

FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo install --locked --path . --root /built --no-track

FROM ${BASE}
# cmake has ctest, which lists CTest suites, and postgresql-client has what backups need.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates cmake postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/hipfarm --no-create-home hipfarm \
    && useradd --uid 10002 --home-dir /nonexistent --no-create-home hipfarm-case \
    && install -d -o hipfarm -g hipfarm /var/lib/hipfarm
COPY --from=build /built/bin/hipfarm /usr/local/bin/hipfarm
# It makes /var/lib/hipfarm the default for --data.
ENV XDG_DATA_HOME=/var/lib
# An agent is started as root, so that its cases can run as hipfarm-case.
USER 10001:10001
ENTRYPOINT ["hipfarm"]
CMD ["--help"]
