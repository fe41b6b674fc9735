py.install_sources(
  '__init__.py', '_base.py', '_birch.py', '_checks.py', '_em.py', '_features.py', '_global.py',
  '_kmeans.py', '_mixture.py', '_nearest.py', '_nodes.py', '_prototypes.py', '_rows.py',
  '_seeding.py', '_storage.py', '_tree.py', '_tree_state.py', 'dask.py', 'datasets.py', 'plot.py',
  'py.typed', 'capi.pxd',
  subdir: 'birch',
)

py.install_sources('include/birch.h', subdir: 'birch/include')

subdir('_core')
