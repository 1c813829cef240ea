site_name: glsmodels
site_description: Generalized least squares for Python
theme: readthedocs
nav:
  - Getting started: index.md
  - Choosing a Σ: structures.md
  - Data and formulas: data.md
  - Inference: inference.md
  - Prediction: prediction.md
  - Diagnostics: diagnostics.md
  - Mathematics and methods: methods.md
  - Coming from statsmodels: from-statsmodels.md
  - Coming from R: from-r.md
  - Writing a structure: own-structure.md
  - Large data: large-data.md
  - Accuracy and speed: benchmarks.md
  - Limits: limits.md
  - Architecture: architecture.md
  - API reference: api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
