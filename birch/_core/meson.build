# Compiled once.
portable = [
  'runtime', 'options', 'pages', 'workspace', 'split', 'insert', 'routing', 'threshold', 'tidy',
  'rebuild', 'budget', 'blocks', 'waiting', 'tree', 'structure', 'assign', 'dendrogram', 'lloyd',
  'py_tree', 'py_arrays', 'c_trees', 'c_arrays', 'c_table',
]
# Compiled once per vector level; __init__.py picks the level that the CPU has.
vectorised = [
  'scan', 'nearest', 'geometry', 'partners', 'absorb', 'grouping', 'linkage', 'swaps', 'seeding',
  'gaussians',
]

gnu = cc.get_argument_syntax() == 'gcc' ? '' : '/clang:'
levels = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  levels += {
    'avx2': [gnu + '-mavx2', gnu + '-mfma'],
    'avx512': [gnu + '-mavx512f', gnu + '-mavx512dq', gnu + '-mavx512vl', gnu + '-mfma'],
  }
endif

# A compiler that fuses multiplies and adds as it likes rounds float32 and float64 rows apart.
c_args = [gnu + '-ffp-contract=off', gnu + '-fno-strict-aliasing']
c_args += [gnu + '-fno-math-errno', gnu + '-fno-trapping-math']  # these change no result
c_args += cc.get_supported_arguments('-Wno-unused-function')  # in Cython's own helpers
common = {
  'cython_args': [
    '-Xboundscheck=False', '-Xwraparound=False', '-Xcdivision=True', '-Xinitializedcheck=False',
  ],
  'dependencies': [
    dependency('openmp', required: get_option('openmp')),
    cc.find_library('m', required: false),
  ],
  'include_directories': include_directories('.', '../include'),
  'install': true,
  'subdir': 'birch/_core',
}

foreach name : portable
  py.extension_module(name, name + '.pyx', c_args: c_args, kwargs: common)
endforeach

foreach level, flags : levels
  foreach name : vectorised
    defines = ['-DBIRCH_VECTORISED', f'-DPyInit_@name@=PyInit_@name@_@level@']
    py.extension_module(
      f'@name@_@level@', name + '.pyx', c_args: [c_args, flags, defines], kwargs: common,
    )
  endforeach
endforeach

py.install_sources(
  '__init__.py', 'runtime.pyi', 'py_tree.pyi', 'py_arrays.pyi',
  subdir: 'birch/_core',
)
