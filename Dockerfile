# docs/kubernetes.md says how to build and push this image.

# The builder needs Go, a shell and /etc/ssl/certs/ca-certificates.crt. For the helper
# that reads NVIDIA's GPUs, it also needs Debian's gcc.
ARG GO_IMAGE=golang:1.26

# Go cross-compiles, so no stage runs under emulation.
FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/ \
    ./cmd/jiffymon ./deploy/kubernetes/jiffymon-chown
RUN --mount=type=cache,target=/root/.cache/go-build \
    sh deploy/kubernetes/nvml-root.sh "$TARGETARCH" /nvml

FROM scratch
ARG VERSION=devel
ARG REVISION=unknown
LABEL org.opencontainers.image.title="jiffymon" \
      org.opencontainers.image.description="Container resource monitor for Kubernetes and YARN nodes" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$REVISION"
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /nvml/ /
COPY --from=build /out/ /usr/local/bin/
ENV PATH=/usr/local/bin
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 14712 14713
ENTRYPOINT ["/usr/local/bin/jiffymon"]
CMD ["agent", "--listen=:14712"]
