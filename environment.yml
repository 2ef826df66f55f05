name: onelayer
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - jinja2>=3.1
  - joblib>=1.4
  - matplotlib-base>=3.10
  - numpy>=2.2
  - pandas>=3.0
  - pydantic>=2.11
  - pyyaml>=6
  - scikit-learn>=1.7
  - scipy>=1.16
  - pip
  - pip:
      - daqp>=0.7
      - edfio>=0.4.11
      - mne>=1.13
      - piqp>=0.6
      - pymatreader>=1.0
      - qpsolvers>=4.8
      - quadprog>=0.1.13
      - snakemake[reports]>=9.27,<10
      - snakemake-executor-plugin-slurm>=2.8
