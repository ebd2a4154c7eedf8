# scripts/release.sh runs this.
version: 2
project_name: modelfs

before:
  hooks:
    - go run -tags manuals ./cmd/modelfs manuals build

builds:
  - main: ./cmd/modelfs
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]

snapshot:
  version_template: '{{ if .Env.MODELFS_VERSION }}{{ .Env.MODELFS_VERSION }}{{ else }}{{ .Version }}+{{ .ShortCommit }}{{ end }}'

archives:
  - files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs
      - { src: build/man, dst: man }
      - { src: build/completions, dst: completions }

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The modelfs authors
    description: Show model containers as directories of plain tensor files
    license: MIT
    section: utils
    recommends: [fuse3]
    suggests: [bash-completion]
    contents:
      - { src: /usr/bin/modelfs, dst: /usr/sbin/mount.modelfs, type: symlink }
      - { src: build/man/*.1, dst: /usr/share/man/man1/ }
      - { src: build/completions/modelfs.bash, dst: /usr/share/bash-completion/completions/modelfs }
      - { src: build/completions/_modelfs, dst: /usr/share/zsh/vendor-completions/_modelfs }
      - { src: build/completions/modelfs.fish, dst: /usr/share/fish/vendor_completions.d/modelfs.fish }
      - { src: docs, dst: /usr/share/doc/modelfs/docs, type: tree }
      - { src: README.md, dst: /usr/share/doc/modelfs/README.md }
      - { src: CHANGELOG.md, dst: /usr/share/doc/modelfs/CHANGELOG.md }
      - { src: LICENSE, dst: /usr/share/doc/modelfs/copyright }
