# The project's settings, but dot imports are allowed: avo's instructions are meant to be written bare.
version: "2"
linters:
  default: standard
  enable: [copyloopvar, errorlint, gocritic, intrange, lll, misspell, modernize, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    gocritic:
      enabled-checks: [initClause]
    lll:
      line-length: 120
      tab-width: 4
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [revive]
        text: dot-imports
formatters:
  enable: [gofmt]
