# MkDocs refuses pages in its configuration's own folder, so this file lies one below them.
site_name: oomdp-lang
docs_dir: ..
site_dir: ../../build/site
exclude_docs: |
  /site/*
  !/site/style.css
  /images/gallery.py
  /images/regenerate
  __pycache__/
not_in_nav: /source/
hooks: [hooks.py]
watch: [../../README.md]

nav:
  - Home: index.md
  - Write a domain: [tutorial.md, language.md, gallery.md, pictures.md, editors.md]
  - Bring RDDL or PDDL: [importing.md]
  - Solve and plan: [solving.md, planning.md, generalizing.md]
  - Learn and transfer: [learning.md, auto.md, features.md, representation.md]
  - Test a method: [gymnasium.md, methods.md, experiments.md]
  - Reference: [commands.md, api.md, glossary.md, limits.md, performance.md, claims.md, changelog.md]
  - Develop: [design.md, CONTRIBUTING.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme: { name: readthedocs, highlightjs: false, navigation_depth: 3 }
extra_css: [site/style.css]

markdown_extensions:
  - pymdownx.highlight: { noclasses: true, pygments_style: default }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            heading_level: 3
            line_length: 100
            members_order: source
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            # These members are for the package's own use.
            filters:
              - "!^_(?!_call__)"
              - "!^(model|program|layout|key|keys|words|array|extended|outcomes|notes|own|object_map|space)$"
              - "!^(simulator|tape|factors|action_search|compiled_policy|telling_apart|has_text_of|state_of_key)$"
              - "!^(declared_.*|record_.*|expect_.*|legal.*|is_on_grid|grid_notes|effort|heads|numbering)$"
              - "!^(named|nearest_index|described|mask|mdp|frontier|reach|as_record|period|html|data|form)$"
              - "!^(kind|changes|marks_illegal|q_function|for_.*|chooser|actor|answer|raise_failure|scores)$"
              - "!^(points|gridded_task|on_bases|learns_online|arm|reference|early|late|along_budget|describe_.*)$"
