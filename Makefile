# docs/development.md says what each target needs and does.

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
