project('birch-c-example', 'c')

py = import('python').find_installation(pure: false)
birch_include = run_command(
  py, '-c', 'import birch; print(birch.get_include())', check: true,
).stdout().strip()

py.extension_module(
  'birch_c_example', 'birch_c_example.c',
  c_args: '-I' + birch_include,
  install: true,
)
