# Tests of the two uses of block-wise codes.
headroom_test(moments ON_CUDA SOURCES moments_test.cpp
              LIBRARIES test_training Headroom::lora Headroom::plans Headroom::quantization)
headroom_test(quantization ON_CUDA SOURCES quantization_test.cpp LIBRARIES test_training)
