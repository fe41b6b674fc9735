py.install_sources('__init__.py', '_checks.py', '_files.py', 'dask.py', 'datasets.py', 'py.typed',
  'capi.pxd', 'include/birch.h', subdir: 'birch', preserve_path: true)

foreach folder : ['_input', '_summary', '_cluster', '_estimators', '_io', 'plot']
  install_subdir(
    folder,
    install_dir: py.get_install_dir() / 'birch',
    install_tag: 'python-runtime',
    exclude_directories: '__pycache__',
  )
endforeach

subdir('_core')
