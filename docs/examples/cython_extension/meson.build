project('birch-cython-example', 'c', 'cython')

py = import('python').find_installation(pure: false)
birch_include = run_command(
  py, '-c', 'import birch; print(birch.get_include())', check: true,
).stdout().strip()

py.extension_module(
  'birch_cython_example', 'birch_cython_example.pyx',
  c_args: '-I' + birch_include,
  install: true,
)
