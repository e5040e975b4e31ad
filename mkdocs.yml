site_name: polyseme
site_description: "ELMo that installs today: contextual word vectors, fast on a CPU"
site_dir: build/site
strict: true
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/hooks.py]

theme:
  name: material
  font: false  # so that the site loads nothing from another host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              # It sees no parameters in a named tuple. tests/system/test_api.py checks them.
              warn_unknown_params: false
              warn_missing_types: false

nav:
  - Start:
      - Quick start: index.md
      - 中文快速入门: quickstart-zh.md
  - Guides:
      - guides/embedding.md
      - guides/labelling.md
      - guides/senses.md
      - guides/tasks.md
      - guides/shipping.md
      - guides/training.md
      - guides/proteins.md
      - guides/large-corpora.md
      - guides/migration.md
  - How it works:
      - ELMo: how/elmo.md
      - Discriminants and naive Bayes: how/estimators.md
      - The engine: how/engine.md
  - Results:
      - Speed: results/speed.md
      - Quality: results/quality.md
      - Labelling: results/labelling.md
      - Senses: results/senses.md
      - Task models: results/tasks.md
      - The paper's findings: results/findings.md
      - Benchmarks and their data: results/data.md
  - Reference:
      - Models: reference/models.md
      - The base model: reference/base.md
      - The mini model: reference/mini.md
      - File formats: reference/formats.md
      - Task files: reference/task-files.md
      - Training task models: reference/task-training.md
      - The classify command: reference/classify.md
      - Senses, change, search and probes: reference/senses.md
      - The pretrain command: reference/training.md
      - Commands: reference/commands.md
      - Python: reference/python.md
      - Limits and saved files: reference/limits.md
