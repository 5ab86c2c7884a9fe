repos:
  - repo: local
    hooks:
      - id: lint
        name: make lint
        entry: make lint
        language: system
        types_or: [python, toml]
        pass_filenames: false
