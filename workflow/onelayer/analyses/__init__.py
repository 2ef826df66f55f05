"""Optional analyses of a study. Each is a package with three modules.

- ``compute`` defines a subclass of `Analysis`, with the config keys and the tables.
- ``plot`` defines ``plot_results(analysis, context, tables)``.
- ``text`` defines ``QUESTION``, ``CAPTION``, ``summarize_results(analysis, tables, approach)`` and
  ``describe_method(analysis)``.

``compute`` imports neither of the others, so editing a figure or a sentence recomputes no table.
"""
