site_name: tidyverbs
strict: true
use_directory_urls: false  # so that the pages open from disk
theme:
  name: material
  font: false  # it would be fetched from a third party
  palette:
    primary: white
    accent: blue
  features: [content.code.copy, navigation.sections, navigation.footer]
extra:
  generator: false
extra_css: [manual.css]

nav:
  - Start: index.md
  - What every verb promises: contract.md
  - Verbs:
      - rce.md
      - selection.md
      - timeseries.md
      - calendar.md
      - regression.md
      - routes.md
      - networks.md
      - small.md
      - mastermind.md
      - spark.md
  - Reference:
      - api.md
      - reproduce.md
      - data.md
      - tidyverse.md
      - limits.md
      - benchmarks.md
      - changelog.md
  - contributing.md

hooks:
  - docs/api_hook.py
  - docs/examples_hook.py
exclude_docs: "*.py*"

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
