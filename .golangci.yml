version: "2"

run:
  allow-parallel-runners: true
  build-tags: [azurite, cities, clients, console, damage, faults, kubernetes, monitoring, packages, s3, scale, simulation, upgrade]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck and unused
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - crypto/rand.Read # It never returns an error.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocritic:
      disabled-checks: [mapKey] # Tests key their cases by inputs with odd spacing.
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        # A comment that only repeats a name is noise.
        - name: exported
          disabled: true
  exclusions:
    generated: strict
    paths: [node_modules]
    rules:
      # An unchecked Close can lose a write, but one that is deferred is cleaning up after reads or an error.
      - linters: [errcheck]
        source: '^\s*defer .*\.(Close|RemoveAll)\('

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [trestle]
  exclusions:
    generated: strict
    paths: [node_modules]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
