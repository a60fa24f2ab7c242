headroom_library(matmul heads.cpp matmul.cpp onednn.cpp onednn_bfloat16.cpp)
headroom_kernels(matmul head_kernels.hpp MoveHeads)
target_link_libraries(headroom_matmul
  PUBLIC Headroom::core
  PRIVATE oneDNN::oneDNN OpenMP::OpenMP_CXX)
if(HEADROOM_HAS_CUDA)
  target_sources(headroom_matmul PRIVATE cublas.cpp)
endif()
