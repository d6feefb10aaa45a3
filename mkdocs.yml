site_name: glmle
strict: true
theme: readthedocs
nav:
  - Home: index.md
  - getting-started.md
  - formulas.md
  - data.md
  - models.md
  - ordered.md
  - zeros.md
  - fitting.md
  - inference.md
  - model-choice.md
  - margins.md
  - reporting.md
  - study.md
  - from-r.md
  - from-statsmodels.md
  - from-stata.md
  - own-likelihood.md
  - tutorial.md
  - large-data.md
  - saving.md
  - saved-format.md
  - accuracy.md
  - speed.md
  - architecture.md
  - reference.md
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              # A model's own options arrive through **options.
              warn_unknown_params: false
              warn_missing_types: false
            show_root_heading: true
            show_source: false
            show_bases: false
            filters: ["!^_"]
