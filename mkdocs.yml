site_name: genesift
theme: readthedocs
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - installing.md
  - tutorial.md
  - Guides: [discover.md, validate.md, one-patient.md, compare.md, gpu.md]
  - Reference:
      [commands.md, generated/options.md, generated/api.md, input.md, formats.md, genes.md, outcomes.md, new-samples.md,
       clinic.md, sweeps.md, results.md, reports.md, glossary.md]
  - Other commands: [de.md, explore.md, associate.md, network.md, fetch.md, normalize.md]
  - Methods:
      [validation.md, single-samples.md, confounding.md, shared-patients.md, strategies.md, sift.md, stable.md, rdfs.md,
       probit.md, forest.md]
  - Contributing: [code.md, kernels.md, benchmarks.md]
