site_name: cudrv
site_description: CUDA from Python at driver level
use_directory_urls: false  # so that the site can be read from its folder

theme:
  name: mkdocs
  highlightjs: false  # the theme would load it from the network
  navigation_depth: 3

nav:
  - Home: index.md
  - Start:
      - Installing: installing.md
      - Tutorial: tutorial.md
      - Coming from CuPy or PyCUDA: migrating.md
      - Glossary: glossary.md
  - Guide:
      - compiling.md
      - kernels.md
      - arguments.md
      - streams.md
      - memory.md
      - allocator.md
      - graphs.md
      - tuning.md
      - embedding.md
      - frameworks.md
      - native.md
      - bundles.md
      - fft.md
      - fields.md
      - mersenne.md
      - simulator.md
  - Reference:
      - settings.md
      - reference.md
      - performance.md
      - architecture.md
  - API:
      - Overview: api/index.md
      - api/kernels.md
      - api/arrays.md
      - api/streams.md
      - api/tuning.md
      - api/configuration.md
      - api/errors.md
      - api/fft.md
      - api/adapters.md
      - api/field.md
      - api/mersenne.md
      - api/sim.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight:
      noclasses: true  # colours with no style sheet
  - pymdownx.superfences:
      relaxed_headers: true  # for fences marked "python signature"

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # read .py and .pyi files, so that no extension need be built
            docstring_style: google
            filters: ["!^_", "^__.+__$", "!^__(repr|str|slots|hash|reduce|module|all|version)__$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
