version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        # Imports point one way: cmd, agent, discover, monitor, procfs and cgroup, metric.
        # Tests may reach across, to feed a package with real input.
        metric:
          list-mode: strict
          files: ["**/metric/*.go", "!$test"]
          allow: [$gostd]
        low-level:
          list-mode: lax
          files: ["**/internal/kernel/**", "!$test"]
          allow: [jiffymon/metric, jiffymon/internal/kernel]
          deny:
            - { pkg: jiffymon/, desc: "kernel imports only metric" }
        readers:
          list-mode: lax
          files: ["**/procfs/*.go", "**/cgroup/*.go", "!$test"]
          allow: [jiffymon/metric, jiffymon/internal/kernel]
          deny:
            - { pkg: jiffymon/, desc: "procfs and cgroup import only metric and kernel" }
        gpu:
          list-mode: lax
          files: ["**/internal/gpu/**", "!$test"]
          allow: [jiffymon/metric, jiffymon/internal/kernel, jiffymon/internal/gpu]
          deny:
            - { pkg: jiffymon/, desc: "gpu imports only metric and kernel" }
        core:
          list-mode: lax
          files: ["**/internal/lifecycle/**", "**/internal/collect/**", "**/internal/derive/**", "!$test"]
          allow: [jiffymon/metric, jiffymon/procfs, jiffymon/cgroup, jiffymon/internal/kernel, jiffymon/internal/derive, jiffymon/internal/gpu]
          deny:
            - { pkg: jiffymon/, desc: "the monitor's parts import only the readers, derive and metric" }
        bpf:
          list-mode: lax
          files: ["$all", "!**/internal/bpf/**", "!**/e2e/**"]
          deny:
            - { pkg: github.com/cilium/ebpf, desc: "only internal/bpf imports cilium/ebpf" }
        monitor:
          list-mode: lax
          files: ["**/monitor/*.go", "!$test"]
          deny:
            - { pkg: jiffymon/publish, desc: "monitor knows nothing of outputs" }
            - { pkg: jiffymon/internal/view, desc: "monitor knows nothing of outputs" }
            - { pkg: jiffymon/internal/hub, desc: "monitor knows nothing of outputs" }
            - { pkg: jiffymon/internal/ledger, desc: "monitor knows nothing of outputs" }
            - { pkg: jiffymon/internal/discover, desc: "discovery feeds the monitor, not the reverse" }
            - { pkg: jiffymon/internal/config, desc: "monitor takes plain options" }
        outputs:
          list-mode: lax
          files:
            - "**/publish/*.go"
            - "**/internal/ledger/**"
            - "**/internal/store/**"
            - "**/internal/history/**"
            - "**/internal/diagnose/**"
            - "**/internal/advise/**"
            - "**/internal/why/**"
            - "**/internal/usage/**"
            - "**/internal/archive/**"
            - "**/internal/predict/**"
            - "**/internal/console/**"
            - "**/internal/hub/**"
            - "**/internal/report/**"
            - "**/internal/view/**"
            - "!$test"
          deny:
            - { pkg: jiffymon/procfs, desc: "outputs see only metric's snapshots and records" }
            - { pkg: jiffymon/cgroup, desc: "outputs see only metric's snapshots and records" }
            - { pkg: jiffymon/monitor, desc: "outputs see only metric's snapshots and records" }
            - { pkg: jiffymon/internal/discover, desc: "outputs see only metric's snapshots and records" }
            - { pkg: jiffymon/internal/lifecycle, desc: "outputs see only metric's snapshots and records" }
            - { pkg: jiffymon/internal/collect, desc: "outputs see only metric's snapshots and records" }
            - { pkg: jiffymon/internal/kernel, desc: "outputs see only metric's snapshots and records" }
        viper:
          list-mode: lax
          files: ["$all", "!**/internal/config/**"]
          deny:
            - { pkg: github.com/spf13/viper, desc: "only internal/config imports viper" }
        nvml:
          list-mode: lax
          files: ["$all", "!**/internal/gpu/nvidia/**", "!**/cmd/jiffymon-nvml/**"]
          deny:
            - { pkg: github.com/NVIDIA/, desc: "it needs cgo, and the agent is static" }
            - { pkg: jiffymon/internal/gpu/nvidia, desc: "it needs cgo, and the agent is static" }
        shipped:
          list-mode: lax
          files: ["$all", "!$test", "!**/e2e/**", "!**/internal/*test/**"]
          deny:
            - { pkg: jiffymon/internal/nodetest, desc: "a helper for tests" }
            - { pkg: jiffymon/internal/metrictest, desc: "a helper for tests" }
            - { pkg: log$, desc: "use log/slog" }
            - { pkg: google.golang.org/grpc, desc: "too heavy for an agent on every node" }
            - { pkg: k8s.io/, desc: "too heavy for an agent on every node" }
            - { pkg: github.com/docker/, desc: "too heavy for an agent on every node" }
    errcheck:
      exclude-functions:
        # A bufio.Writer keeps its first error for Flush to return.
        - (*bufio.Writer).Write
        - (*bufio.Writer).WriteByte
        - (*bufio.Writer).WriteRune
        - (*bufio.Writer).WriteString
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    sloglint:
      no-global: all
      static-msg: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [gocognit, unparam]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [jiffymon]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
