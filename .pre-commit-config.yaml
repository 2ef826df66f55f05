# Each hook runs the version that requirements.txt pins. Enable them with: ./run pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ./run ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ./run ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: ./run mypy
        language: system
        files: ^workflow/onelayer/.*\.py$
        pass_filenames: false
      - id: lint-imports
        name: import layers
        entry: ./run lint-imports
        language: system
        files: ^workflow/onelayer/.*\.py$
        pass_filenames: false
      - id: snakefmt
        name: snakefmt
        entry: ./run snakefmt
        language: system
        files: ^Snakefile$|\.smk$
