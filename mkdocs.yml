site_name: robust-gym
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]
nav:
  - Starting out: index.md
  - robots.md
  - check.md
  - robot-files.md
  - calibrate.md
  - audit.md
  - repair.md
  - gate.md
  - stress-testing.md
  - environments.md
  - training.md
  - which-agent.md
  - planning.md
  - logs.md
  - experiments.md
  - agents.md
  - benchmark.md
  - results.md
  - papers.md
  - speed.md
  - developing.md
  - formats.md
  - api.md
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            docstring_options: { warn_missing_types: false }
validation:
  anchors: warn
