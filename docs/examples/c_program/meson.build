project('birch-c-program', 'c', default_options: ['c_std=c99', 'warning_level=3'])

py = import('python').find_installation()
birch_include = run_command(
  py, '-c', 'import birch; print(birch.get_include())', check: true,
).stdout().strip()

executable(
  'cluster', 'cluster.c',
  # Started as this Python, the interpreter finds the packages of its virtual environment.
  c_args: ['-I' + birch_include, '-DPYTHON="@0@"'.format(py.full_path())],
  dependencies: py.dependency(embed: true),
)
