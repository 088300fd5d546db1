# Both images must have the same glibc. NVIDIA's library needs it, so the binary cannot be static.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
# The agent needs no more than distroless/cc. "oc adm must-gather" needs bash and tar.
ARG RUNTIME_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,id=plimsoll-target,target=/src/target \
    cargo build --locked --release && install -D target/release/plimsoll /out/plimsoll && ln -s plimsoll /out/gather

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="Plimsoll" \
      org.opencontainers.image.description="Kubernetes node agent for contention, GPUs and FPGAs" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /out/ /usr/bin/
COPY LICENSE /usr/share/doc/plimsoll/LICENSE
# glibc lets each thread keep seven freed blocks of each size. Over the agent's threads, those slowly add up to more than 1 MiB.
ENV GLIBC_TUNABLES=glibc.malloc.tcache_count=1
EXPOSE 9797
ENTRYPOINT ["/usr/bin/plimsoll"]
CMD ["run"]
