# The hooks run the tools in .venv, so they have the versions that constraints.txt pins.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: python scripts/run_tool.py ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: python scripts/run_tool.py ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: python scripts/run_tool.py mypy
        language: system
        files: ^(regstudio/.*|main)\.py$
        pass_filenames: false
      - id: import-contracts
        name: import contracts
        entry: python scripts/run_tool.py lint-imports
        language: system
        files: ^(regstudio/.*\.py|pyproject\.toml)$
        pass_filenames: false
