site_name: glsmodels
site_description: Generalized least squares for Python
theme: readthedocs
nav:
  - Getting started: index.md
  - Models:
      - Choosing a Σ: structures.md
      - Time series: series.md
      - Random effects: random-effects.md
      - Panels and systems: panels.md
      - Spatial data: spatial.md
      - Trees: trees.md
      - Meta-analysis: meta-analysis.md
      - Writing a structure: own-structure.md
  - Working with a fit:
      - Data and formulas: data.md
      - Inference: inference.md
      - Marginal means: means.md
      - Robust errors: robust.md
      - Prediction: prediction.md
      - Diagnostics: diagnostics.md
      - Refitting: refitting.md
      - Storing a fit: storage.md
      - Large data: large-data.md
  - Reference:
      - Coming from statsmodels: from-statsmodels.md
      - Coming from R: from-r.md
      - Mathematics and methods: methods.md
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
