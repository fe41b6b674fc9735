project(
  'birch-cluster',
  'c', 'cython',
  version: '0.2.0.dev0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.3',
  default_options: ['buildtype=release'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
if cc.get_id() == 'msvc'
  error('birch uses the vector extensions of GCC and Clang: on Windows, set CC=clang-cl')
endif

subdir('birch')
