cmake_minimum_required(VERSION 3.25)
project(Headroom VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Fit training into less GPU memory, and prove it")

option(HEADROOM_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(HEADROOM_FUZZ "Set by the preset fuzz, whose flags the fuzzers need" OFF)
option(HEADROOM_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(cmake/cuda.cmake)
include(cmake/kernels.cmake)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(samples)
  include(cmake/install.cmake)
else()
  # Inside another project, only the libraries that it links are built.
  add_subdirectory(samples EXCLUDE_FROM_ALL)
endif()

if(HEADROOM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
