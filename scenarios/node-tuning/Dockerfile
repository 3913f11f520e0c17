# From the repository's root: docker build -f scenarios/node-tuning/Dockerfile -t node-tuning .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package kubestage-node-tuning --bin node-tuning

FROM debian:bookworm-slim
COPY --from=build /src/target/release/node-tuning /usr/local/bin/node-tuning
USER 65532
ENTRYPOINT ["/usr/local/bin/node-tuning"]
