# The .deb and the .rpm. package.sh runs nfpm in the directory that it also packs
# as the tarball, and sets the variables.
name: jiffymon
arch: ${ARCH}
platform: linux
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: admin
priority: optional
maintainer: The jiffymon authors
description: |-
  container resource monitor for YARN and Kubernetes nodes
  It measures what each container really uses, and publishes that to
  Prometheus, OpenTelemetry, YARN and schedulers.
depends: [systemd]

contents:
  - { src: jiffymon, dst: /usr/bin/jiffymon }
  - { src: jiffymon-nvml, dst: /usr/libexec/jiffymon/jiffymon-nvml }
  - { src: config/jiffymon.yaml, dst: /etc/jiffymon/jiffymon.yaml, type: config|noreplace }
  - { src: config/hub.yaml, dst: /etc/jiffymon-hub/hub.yaml, type: config|noreplace }

  - { src: systemd/jiffymon*, dst: /usr/lib/systemd/system/, packager: rpm }
  - { src: systemd/jiffymon*, dst: /lib/systemd/system/, packager: deb }
  - { src: systemd/sysusers.conf, dst: /usr/lib/sysusers.d/jiffymon.conf }
  - { src: systemd/rebind, dst: /usr/libexec/jiffymon/rebind }
  - { src: systemd/drop-ins, dst: /usr/share/jiffymon/drop-ins, type: tree }
  - { src: yarn/jiffymon-yarn.jar, dst: /usr/share/jiffymon/jiffymon-yarn.jar }

  - { src: completions/jiffymon.bash, dst: /usr/share/bash-completion/completions/jiffymon }
  - { src: completions/jiffymon.fish, dst: /usr/share/fish/vendor_completions.d/jiffymon.fish }
  - { src: completions/jiffymon.zsh, dst: /usr/share/zsh/site-functions/_jiffymon, packager: rpm }
  - { src: completions/jiffymon.zsh, dst: /usr/share/zsh/vendor-completions/_jiffymon, packager: deb }

  - { src: README.md, dst: /usr/share/doc/jiffymon/README.md }
  - { src: CHANGELOG.md, dst: /usr/share/doc/jiffymon/CHANGELOG.md }
  - { src: docs, dst: /usr/share/doc/jiffymon/docs, type: tree }

  # rpm removes only the directories that a package claims.
  - { dst: /etc/jiffymon, type: dir }
  - { dst: /etc/jiffymon-hub, type: dir }
  - { dst: /usr/libexec/jiffymon, type: dir }
  - { dst: /usr/share/jiffymon, type: dir }
  - { dst: /usr/share/doc/jiffymon, type: dir }

overrides:
  deb:
    scripts:
      postinstall: ../scripts/deb-postinst.sh
      preremove: ../scripts/deb-prerm.sh
      postremove: ../scripts/deb-postrm.sh
  rpm:
    scripts:
      postinstall: ../scripts/rpm-post.sh
      preremove: ../scripts/rpm-preun.sh
      postremove: ../scripts/rpm-postun.sh

rpm:
  buildhost: localhost
