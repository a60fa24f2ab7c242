add_subdirectory(benchmarks)
if(TARGET Headroom::text AND TARGET Headroom::models)
  add_subdirectory(fuzz EXCLUDE_FROM_ALL)
endif()

find_package(GTest QUIET)
if(NOT TARGET GTest::gmock_main)
  message(STATUS "Skipping the tests: they need GoogleTest and GoogleMock")
  return()
endif()
include(GoogleTest)

add_subdirectory(support)

# headroom_test(name [ON_CUDA] SOURCES ... LIBRARIES ...) builds one test program, as the target
# name_test. ON_CUDA also sends it through the host-code gate, where make_test_device() is CUDA.
function(headroom_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "ON_CUDA" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${test_SOURCES})
  target_link_libraries(${name}_test PRIVATE test_support ${test_LIBRARIES})
  # Tests spend their time in the libraries, and build twice as fast without optimization.
  target_compile_options(${name}_test PRIVATE -O0)
  headroom_warnings(${name}_test)
  if(test_ON_CUDA)
    set_property(GLOBAL APPEND PROPERTY HEADROOM_TESTS_ON_CUDA ${name}_test)
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300)
endfunction()

# A test that reports "skipped", with the reason.
function(headroom_skip name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${reason}.")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endfunction()

add_subdirectory(core)
add_subdirectory(package)
if(TARGET Headroom::train)
  foreach(folder IN ITEMS models text train mpi measure_memory gradient_accumulation
                          activation_checkpointing lean_kernels rank0_saving embedding_memchecks
                          conv_bn_folding host_snapshots offloading batch_fitting finetune generate
                          lora fragmentation mixed_precision quantization weight_streaming)
    add_subdirectory(${folder})
  endforeach()
  # These come last, since they take in the tests above.
  add_subdirectory(cuda/lanes)
  add_subdirectory(cuda)
endif()

# Last, since it gathers every test program.
if(TARGET gate_workloads)
  add_subdirectory(gpu_check)
endif()
