site_name: robust-gym
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]
nav:
  - Starting out: index.md
  - tutorial.md
  - Decide about a policy:
      - robot-files.md
      - check.md
      - robots.md
      - tasks.md
      - audit.md
      - gate.md
      - calibrate.md
      - repair.md
      - troubleshooting.md
  - Train and plan:
      - stress-testing.md
      - environments.md
      - training.md
      - which-agent.md
      - agents.md
      - planning.md
      - logs.md
      - experiments.md
  - What we measured:
      - public.md
      - benchmark.md
      - results.md
      - papers.md
      - speed.md
  - Reference:
      - api.md
      - formats.md
      - developing.md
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
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            docstring_options: { warn_missing_types: false }
validation:
  anchors: warn
