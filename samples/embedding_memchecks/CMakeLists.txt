option(HEADROOM_MEMCHECKS "Check every subscript in the embedding kernels" ON)

# Only the store on disk needs RocksDB, so the kernels go through the CUDA gates without it.
headroom_library(embedding_memchecks
  embedding_tables.cpp
  detail/cache_directory.cpp
  detail/input_checker.cpp
  detail/lookup_plan.cpp
  detail/memchecks.cpp
  detail/row_cache.cpp
  row_store.cpp
)
set(passes "")
foreach(variant CheckedFloats BareFloats CheckedHalves BareHalves)
  list(APPEND passes embedding::PoolBags<headroom::embedding::${variant}>
                     embedding::UpdateRows<headroom::embedding::${variant}>)
endforeach()
headroom_kernels(embedding_memchecks table_kernels.hpp ${passes})
headroom_kernels(embedding_memchecks cache_kernels.hpp
                 embedding::PackRows<float> embedding::PackRows<headroom::Float16>
                 embedding::UnpackRows<float> embedding::UnpackRows<headroom::Float16>)
headroom_kernels(embedding_memchecks check_kernels.hpp embedding::CheckOffsets embedding::CheckIds)
headroom_kernels(embedding_memchecks lesson_kernels.hpp
                 embedding::ClickLoss embedding::ResetRow<true> embedding::ResetRow<false>)
target_link_libraries(headroom_embedding_memchecks PUBLIC Headroom::core Threads::Threads)
if(NOT HEADROOM_MEMCHECKS)
  target_compile_definitions(headroom_embedding_memchecks PUBLIC HEADROOM_MEMCHECKS=0)
endif()

if(NOT TARGET RocksDB::RocksDB)
  message(STATUS "Skipping headroom-embedding-memchecks and its store on disk: they need RocksDB")
  return()
endif()
target_sources(headroom_embedding_memchecks PRIVATE disk_store.cpp detail/store_folder.cpp)
target_link_libraries(headroom_embedding_memchecks PRIVATE RocksDB::RocksDB)

headroom_program(embedding_memchecks
  SOURCES program/main.cpp program/click_model.cpp program/flags.cpp program/output_file.cpp
          program/planted.cpp program/replay.cpp program/runner.cpp program/store_note.cpp
  LIBRARIES Headroom::embedding_memchecks)
