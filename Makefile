# build          bin/jiffymon: static, stripped, and versioned by git describe or VERSION
# build-nvml     bin/jiffymon-nvml, the helper for NVIDIA's GPUs; needs a C compiler
# bpf            the committed objects of internal/bpf/c, so that go build needs no clang
# test           the root module's tests, with only the seeds of the fuzz targets
# lint           golangci-lint and go mod tidy on every module, shellcheck on every script
# fuzz           each Fuzz target for FUZZTIME
# package        packages and tarballs in dist/
#
# These are in .ci/run too:
# e2e-feeds      the feeds against the programs that read them; root, or user namespaces and sudo
# e2e-yarn       the agent beside a real Hadoop; root
# e2e-views      the live views in a real terminal and browser
# e2e-gpu-fake   the agent and the helper against a stand-in for NVIDIA's library
#
# These are run by hand:
# e2e-gpu        the same against an idle NVIDIA GPU
# e2e-guest      packages, systemd, Kubernetes and other runtimes in QEMU; root and a quiet machine
# e2e-incidents  scores why on staged incidents; root and two idle CPUs
# bench          cost and accuracy beside cAdvisor and process-exporter; root
# soak           churn and failing receivers, watching for leaks; root
#
# The scripts keep their tools in $JIFFYMON_CACHE, or else in the user's cache directory.

VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
FUZZTIME ?= 1m
export VERSION

.PHONY: build bpf build-nvml test lint fuzz e2e-gpu e2e-gpu-fake e2e-feeds e2e-yarn e2e-views e2e-guest e2e-incidents bench soak package

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o bin/jiffymon ./cmd/jiffymon

build-nvml:
	deploy/nvml.sh bin/jiffymon-nvml

bpf:
	internal/bpf/build.sh

test:
	go test ./...

lint:
	.ci/lint.sh

fuzz:
	.ci/fuzz.sh $(FUZZTIME)

e2e-feeds e2e-yarn e2e-views e2e-guest e2e-gpu e2e-incidents: e2e-%: build
	e2e/$*/run.sh

e2e-gpu-fake: build
	e2e/gpu/run.sh --fake

bench soak: build
	e2e/$@/run.sh

package:
	deploy/package.sh
