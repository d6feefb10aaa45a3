site_name: glmle
strict: true
theme: readthedocs
nav:
  - Choosing a model: index.md
  - Start:
      - getting-started.md
      - from-r.md
      - from-stata.md
      - from-statsmodels.md
      - tutorial.md
  - Models:
      - binary.md
      - ordered.md
      - counts.md
      - zeros.md
      - shares.md
      - glm.md
      - censored.md
      - durations.md
      - selection.md
      - endogenous.md
      - absorbed.md
      - groups.md
      - own-likelihood.md
  - Data:
      - formulas.md
      - data.md
      - large-data.md
  - Results:
      - fitting.md
      - inference.md
      - margins.md
      - model-choice.md
      - reporting.md
      - saving.md
  - Worked studies:
      - study.md
      - study-survey.md
      - study-gravity.md
      - study-survival.md
  - Reference:
      - reference.md
      - accuracy.md
      - speed.md
      - architecture.md
      - saved-format.md
markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3/es5/tex-mml-chtml.js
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
