# The image of the `kubestage` program. `cargo xtask dist --image` builds it, in a folder that holds a release build.
ARG BASE=debian:bookworm-slim
FROM $BASE
COPY kubestage /usr/local/bin/kubestage
COPY LICENSE THIRD-PARTY-LICENSES /usr/share/doc/kubestage/
USER 65532
WORKDIR /work
ENTRYPOINT ["/usr/local/bin/kubestage"]
