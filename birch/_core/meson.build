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
  'include_directories': include_directories('base', '../include'),
  'install': true,
}

# Each layer names its `portable` modules, which are compiled once, and its `vectorised` ones,
# which are compiled once per vector level. __init__.py picks the level that the CPU has.
foreach layer : ['base', 'geometry', 'search', 'tree', 'cluster', 'bindings']
  subdir(layer)
  own = common + {'subdir': 'birch/_core' / layer}
  foreach name : portable
    py.extension_module(name, layer / name + '.pyx', c_args: c_args, kwargs: own)
  endforeach
  foreach name : vectorised
    foreach level, flags : levels
      defines = ['-DBIRCH_VECTORISED', f'-DPyInit_@name@=PyInit_@name@_@level@']
      py.extension_module(
        f'@name@_@level@', layer / name + '.pyx', c_args: [c_args, flags, defines], kwargs: own,
      )
    endforeach
  endforeach
  py.install_sources(layer / '__init__.py', subdir: 'birch/_core' / layer)
endforeach

py.extension_module('c_table', 'c_table.pyx', c_args: c_args, subdir: 'birch/_core', kwargs: common)
py.install_sources(
  '__init__.py', 'base/runtime.pyi', 'bindings/py_arrays.pyi', 'bindings/py_clusters.pyi',
  'bindings/py_tree.pyi',
  subdir: 'birch/_core',
  preserve_path: true,
)
