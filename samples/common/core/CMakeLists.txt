headroom_library(core
  adamw.cpp
  add.cpp
  communicator.cpp
  convert.cpp
  cpu/cpu_device.cpp
  cpu/page_pool.cpp
  cpu/streams.cpp
  device.cpp
  dry/dry_device.cpp
  frozen_weights.cpp
  io/descriptor.cpp
  io/digest.cpp
  io/file.cpp
  io/json.cpp
  io/locked_folder.cpp
  io/safetensors_reader.cpp
  io/safetensors_writer.cpp
  io/save.cpp
  io/save_folder.cpp
  io/save_format.cpp
  io/temporary_folder.cpp
  io/transfer.cpp
  layer.cpp
  ledger.cpp
  open_device.cpp
  parameter_store.cpp
  plain_store.cpp
  size.cpp
  system_memory.cpp
  tensor.cpp
)
headroom_kernels(core convert_kernels.hpp Convert)
headroom_kernels(core flat_kernels.hpp
  Add<T> Several<headroom::AddSquares> Several<headroom::AdamWUpdate>)
headroom_kernels(core loss_kernels.hpp AddLosses CrossEntropy<T>)
target_link_libraries(headroom_core
  PUBLIC fmt::fmt
  PRIVATE Threads::Threads $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> xxHash::xxHash)

if(HEADROOM_HAS_CUDA)
  target_sources(headroom_core PRIVATE
    cuda/cublas.cpp
    cuda/cuda_device.cpp
    cuda/device_pool.cpp
    cuda/gpu.cpp
    cuda/pinned_pool.cpp
    cuda/status.cpp
    cuda/streams.cpp
  )
  headroom_cuda_source(headroom_core cuda/probe.cu)
  target_compile_definitions(headroom_core PUBLIC HEADROOM_HAS_CUDA)
  get_filename_component(cublas_folder "${CUDA_cublas_LIBRARY}" DIRECTORY)
  set_property(SOURCE cuda/cublas.cpp
               PROPERTY COMPILE_DEFINITIONS "HEADROOM_CUBLAS_FOLDER=\"${cublas_folder}\"")
  set_property(SOURCE cuda/gpu.cpp
               PROPERTY COMPILE_DEFINITIONS "HEADROOM_CUDA_TARGETS=\"${HEADROOM_CUDA_TARGETS}\"")
  # The static runtime looks for the driver when it is first called, so a program starts without one.
  target_link_libraries(headroom_core PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
else()
  target_sources(headroom_core PRIVATE cuda/no_cuda.cpp)
endif()
