site_name: lbpnet-jax
strict: true
exclude_docs: "*.py"
theme:
  name: material
  font: false # The default loads fonts from Google.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            docstring_options:
              warn_missing_types: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: true
            show_source: false
markdown_extensions:
  - tables
  - pymdownx.superfences
nav:
  - index.md
  - Using: [installation.md, guide.md, faces.md, capture.md, data.md, datasets.md, images.md, evaluation.md, serving.md, operations.md, privacy.md]
  - Research: [research.md, jax.md, papers.md, studies.md, clusters.md, results.md, speed.md]
  - Reference: [commands.md, configuration.md, python.md, api.md, weights.md, licenses.md, architecture.md, glossary.md]
