version: "2"
run:
  build-tags: [manuals]
  allow-parallel-runners: true
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    gocritic:
      enabled-checks: [initClause]
    lll:
      line-length: 120
      tab-width: 4
    # The direction of imports, as docs/architecture.md shows it. Tests may reach upwards.
    depguard:
      rules:
        one-json-library:
          files: ["!$test", "!**/modeltest/*", "!**/fakehub/*", "!**/scripts/**"]
          deny:
            - {pkg: encoding/json, desc: use github.com/go-json-experiment/json}
        leaves:
          files: ["${base-path}/internal/**", "!**/modeltest/*", "!**/mounttest/*", "!$test"]
          deny:
            - {pkg: modelfs/formats, desc: internal/ holds leaves}
            - {pkg: modelfs/fusefs, desc: internal/ holds leaves}
        foundations:
          files: ["**/formats/{blob,codec,meta,source,tensor}/**", "!$test"]
          list-mode: lax
          allow:
            - modelfs/formats/blob
            - modelfs/formats/codec
            - modelfs/formats/meta
            - modelfs/formats/source
            - modelfs/formats/tensor
          deny:
            - {pkg: modelfs/formats, desc: the foundations know nothing that is built on them}
        shared-by-formats:
          files: ["**/formats/internal/**", "!$test"]
          list-mode: lax
          allow:
            - modelfs/formats/blob
            - modelfs/formats/codec
            - modelfs/formats/meta
            - modelfs/formats/source
            - modelfs/formats/tensor
            - modelfs/formats/internal
          deny:
            - {pkg: modelfs/formats, desc: what the formats share knows none of them}
        # Each of the next three rules leaves out the rows above it, so a new package starts as a format.
        parsers:
          files:
            - "**/formats/*/**"
            - "!**/formats/{catalog,edit,imatrix,layout,transform}/**"
            - "!**/formats/*/write.go" # a writer asks package grouped whether codes would pass for weights
            - "!$test"
          deny:
            - {pkg: modelfs/formats/transform, desc: a parser returns the tensors as stored}
        below-the-edits:
          files:
            - "**/formats/**"
            - "!**/formats/{catalog,edit,imatrix,layout}/**"
            - "!**/formats/transform/{hf,layers,lora,quantize}/**"
            - "!$test"
          deny:
            - {pkg: modelfs/formats$, desc: the table of formats is above this package}
            - {pkg: modelfs/formats/edit, desc: edits are above this package}
            - {pkg: modelfs/formats/imatrix, desc: imatrix files are above this package}
            - {pkg: modelfs/formats/layout, desc: the layout is above this package}
            - {pkg: modelfs/formats/transform/hf, desc: Hugging Face folders are above this package}
            - {pkg: modelfs/formats/transform/layers, desc: orders of layers are above this package}
            - {pkg: modelfs/formats/transform/lora, desc: adapters are above this package}
            - {pkg: modelfs/formats/transform/quantize, desc: quantizing is above this package}
        below-the-catalog:
          files: ["**/formats/**", "!**/formats/catalog/**", "!$test"]
          deny:
            - {pkg: modelfs/formats/catalog, desc: the catalog is above this package}
        formats:
          files: ["**/formats/**", "!$test"]
          deny:
            - {pkg: modelfs/fusefs, desc: the mount is above the formats}
        without-fuse:
          files: ["**/formats/**", "**/fusefs/tree/*.go", "!$test"]
          deny:
            - {pkg: github.com/hanwen/go-fuse, desc: only fusefs itself speaks FUSE}
            - {pkg: modelfs/fusefs$, desc: the adapter is above this package}
        adapter:
          files: ["**/fusefs/*.go", "**/fusefs/internal/**", "!$test"]
          list-mode: lax
          allow: [modelfs/formats/blob, modelfs/formats/source]
          deny:
            - {pkg: modelfs/formats, desc: "the adapter knows no format, type or view"}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [lll], source: "^//go:generate "}
formatters:
  enable: [gofmt]
