gnu = cc.get_argument_syntax() == 'gcc' ? '' : '/clang:'
levels = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  levels += {
    'avx2': [gnu + '-mavx2', gnu + '-mfma'],
    'avx512': [
      gnu + '-mavx512f', gnu + '-mavx512dq', gnu + '-mavx512vl', gnu + '-mavx512bw',
      gnu + '-mavx512vnni', gnu + '-mfma',
    ],
  }
endif

# A compiler that fuses multiplies and adds as it likes rounds float32 and float64 rows apart.
c_args = [gnu + '-ffp-contract=off', gnu + '-fno-strict-aliasing']
c_args += [gnu + '-fno-math-errno', gnu + '-fno-trapping-math']  # these change no result
if host_machine.system() == 'windows' and cc.get_id() == 'gcc'
  # MinGW spills wide vectors to a stack that is aligned to 16 bytes only (GCC's bug 54412).
  c_args += '-Wa,-muse-unaligned-vector-move'
endif
c_args += cc.get_supported_arguments('-Wno-unused-function')  # in Cython's own helpers
cython = meson.get_compiler('cython').cmd_array()
directives = [
  '-Xboundscheck=False', '-Xwraparound=False', '-Xcdivision=True', '-Xinitializedcheck=False',
]
common = {
  'cython_args': directives,
  'dependencies': [
    dependency('openmp', required: get_option('openmp')),
    cc.find_library('m', required: false),
  ],
  'include_directories': include_directories('base', '../include'),
  'install': true,
}

# The layers, each of which imports only from those above it. A `vectorised` module is compiled
# once per vector level, and __init__.py picks the level that the CPU has.
layers = {
  'base': {'portable': ['runtime', 'store']},
  'geometry': {
    'vectorised': [
      'limits', 'tables', 'partners', 'grouping', 'sphere', 'euclidean', 'counts', 'tanimoto',
    ],
  },
  'search': {'portable': ['metrics'], 'vectorised': ['nearest', 'codes']},
  'index': {
    'portable': ['index'],
    'vectorised': ['frame', 'grids', 'cells', 'probe', 'exhaustive', 'sifting', 'columns'],
  },
  'nodes': {'portable': ['options', 'pages', 'blobs', 'workspace', 'routing', 'split', 'leaves']},
  'tree': {
    'portable': [
      'schedule', 'threshold', 'rebuild', 'tree', 'journal', 'budget', 'insert', 'blocks', 'lookup',
      'drafts', 'misled', 'numbered', 'fading', 'phases',
    ],
  },
  'hierarchy': {
    'portable': ['dendrogram', 'stages'],
    'vectorised': ['linkage', 'pairs', 'regions'],
  },
  'cluster': {
    'portable': ['lloyd', 'sliding', 'moments'],
    'vectorised': ['assign', 'swaps', 'hartigan', 'seeding', 'gaussians', 'halving', 'shortlists'],
  },
  'density': {'portable': ['boxes', 'bubbles', 'spanning', 'hdbscan']},
  'bindings': {
    'portable': [
      'py_arrays', 'py_index', 'py_clusters', 'py_linkage', 'py_density', 'py_tree', 'c_trees',
      'c_arrays', 'py_bits', 'c_bits',
    ],
  },
}

foreach layer, modules : layers
  own = common + {'subdir': 'birch/_core' / layer}
  foreach name : modules.get('portable', [])
    py.extension_module(name, layer / name + '.pyx', c_args: c_args, kwargs: own)
  endforeach
  foreach name : modules.get('vectorised', [])
    c_file = custom_target(  # one for all levels, which meson's own rule would make for each
      input: layer / name + '.pyx',
      output: name + '.c',
      depfile: name + '.c.dep',
      command: [cython, '-3', '--fast-fail', '--depfile', directives, '@INPUT@', '-o', '@OUTPUT@'],
    )
    foreach level, flags : levels
      defines = ['-DBIRCH_VECTORISED', f'-DPyInit_@name@=PyInit_@name@_@level@']
      py.extension_module(f'@name@_@level@', c_file, c_args: [c_args, flags, defines], kwargs: own)
    endforeach
  endforeach
  py.install_sources(layer / '__init__.py', subdir: 'birch/_core' / layer)
endforeach

py.extension_module('c_table', 'c_table.pyx', c_args: c_args, subdir: 'birch/_core', kwargs: common)
py.install_sources(
  '__init__.py', 'base/forks.py', 'base/quotas.py', 'base/runtime.pyi', 'bindings/py_arrays.pyi',
  'bindings/py_clusters.pyi', 'bindings/py_index.pyi', 'bindings/py_linkage.pyi',
  'bindings/py_density.pyi', 'bindings/py_bits.pyi', 'bindings/py_tree.pyi',
  subdir: 'birch/_core',
  preserve_path: true,
)
