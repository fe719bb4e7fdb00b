cmake_minimum_required(VERSION 3.20)
project(dynvo LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(SOURCES common/module.cpp network/network.cpp imaging/images.cpp tracking/objects.cpp tracking/direct.cpp)
list(TRANSFORM SOURCES PREPEND dynvo/csrc/)

# One module for each instruction set, so that the linker cannot mix their inline functions.
# dynvo/runtime/native.py imports the best one that the CPU runs.
function(add_kernels isa)
  set(name _kernels_${isa})
  nanobind_add_module(${name} NOMINSIZE ${SOURCES})
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_compile_definitions(${name} PRIVATE DYNVO_MODULE=${name})
  target_compile_options(${name} PRIVATE -O3 -Wall -Wno-psabi -fno-math-errno -ffp-contract=fast ${ARGN})
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")  # kernels join conditions with & so that they need no branch
    target_compile_options(${name} PRIVATE -Wno-bitwise-instead-of-logical -Wno-bitwise-conditional-parentheses)
  endif()
  target_link_libraries(${name} PRIVATE Python::NumPy Threads::Threads)
  install(TARGETS ${name} LIBRARY DESTINATION dynvo)
endfunction()

nanobind_add_module(_geometry NOMINSIZE dynvo/csrc/common/geometry.cpp)
target_compile_options(_geometry PRIVATE -Wno-psabi)
target_link_libraries(_geometry PRIVATE Python::NumPy)
install(TARGETS _geometry LIBRARY DESTINATION dynvo)

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl)
endif()
