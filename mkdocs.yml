site_name: cloudtracks
site_description: Find ship tracks in MODIS imagery, and measure how they change.
use_directory_urls: false  # So that site/index.html opens without a server.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # It would come from another host.
  navigation_depth: 2
extra_css: [style.css]

hooks: [scripts/manual_hooks.py]
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            separate_signature: true
            show_signature_annotations: true
            merge_init_into_class: true
            members_order: source
            docstring_section_style: list
            docstring_options: {returns_multiple_items: false, returns_named_value: false}

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - check.md
      - scan.md
      - earthdata.md
      - backfill.md
      - deploy.md
      - analysis.md
      - report.md
      - completeness.md
      - clouds.md
      - review.md
      - publish.md
      - ships.md
      - detect.md
      - labels.md
      - training.md
      - adapt.md
      - evaluate.md
      - benchmark.md
      - patterns.md
  - Reference:
      - api.md
      - commands.md
      - catalogue.md
      - columns.md
      - composites.md
      - methods.md
      - model-card.md
      - patterns-method.md
      - simulator.md
      - performance.md
  - Contributing:
      - development.md
