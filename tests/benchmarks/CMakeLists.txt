# The programs that only ./run bench needs.
add_custom_target(benchmark_programs)

function(headroom_benchmark name library)
  if(TARGET ${library})
    add_executable(${name} ${name}.cpp)
    target_link_libraries(${name} PRIVATE ${library})
    headroom_warnings(${name})
    add_dependencies(benchmark_programs ${name})
  endif()
endfunction()

headroom_benchmark(embedding_steps Headroom::embedding_memchecks)
headroom_benchmark(matmul_rate Headroom::matmul)
