headroom_library(offloading
  detail/disk_home.cpp detail/host_home.cpp detail/offloaded_state.cpp detail/scratch_file.cpp
  detail/shelves.cpp offloading_stash.cpp offloading_store.cpp)
target_link_libraries(headroom_offloading PUBLIC Headroom::core)

headroom_program(offloading SOURCES program/main.cpp LIBRARIES Headroom::plans Headroom::offloading)
