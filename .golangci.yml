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
          files: ["!$test", "!**/modeltest/*", "!**/scripts/**"]
          deny:
            - {pkg: encoding/json, desc: use github.com/go-json-experiment/json}
        leaves:
          files: ["${base-path}/internal/**", "!**/modeltest/*", "!**/mounttest/*", "!$test"]
          deny:
            - {pkg: modelfs/formats, desc: internal/ holds leaves}
            - {pkg: modelfs/fusefs, desc: internal/ holds leaves}
        foundations:
          files: ["**/formats/{blob,codec,meta,source,tensor}/*.go", "!$test"]
          list-mode: lax
          allow:
            - modelfs/formats/blob
            - modelfs/formats/codec
            - modelfs/formats/meta
            - modelfs/formats/source
            - modelfs/formats/tensor
          deny:
            - {pkg: modelfs/formats, desc: the foundations know nothing that is built on them}
        parsers:
          files: ["**/formats/{fermion,gguf,llmc,nct,numpy,onnx,pytorch,safetensors,internal}/**", "!$test"]
          deny: &above-the-table
            - {pkg: modelfs/formats$, desc: the table of formats is above this package}
            - {pkg: modelfs/formats/catalog, desc: the catalog is above this package}
            - {pkg: modelfs/formats/edit, desc: edits are above this package}
            - {pkg: modelfs/formats/layout, desc: the layout is above this package}
            - {pkg: modelfs/formats/transform/hf, desc: hf is above this package}
        parsers-return-stored-tensors:
          files: ["**/formats/{fermion,gguf,llmc,nct,numpy,onnx,pytorch,safetensors,internal}/**", "!$test"]
          deny:
            - {pkg: modelfs/formats/transform/grouped, desc: grouping is a step of the pipeline}
        operations:
          files: ["**/formats/transform/{ops,grouped}/*.go", "!$test"]
          deny: *above-the-table
        views:
          files: ["**/formats/{edit,layout,transform}/**", "!$test"]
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
