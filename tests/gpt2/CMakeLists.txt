headroom_test(gpt2_model ON_CUDA SOURCES matmul_test.cpp model_test.cpp trainer_test.cpp
              LIBRARIES test_training Headroom::matmul)
headroom_test(gpt2_hub ON_CUDA SOURCES hub_test.cpp LIBRARIES Headroom::gpt2)
headroom_test(gpt2_data SOURCES dataset_test.cpp text_test.cpp tokenizer_test.cpp
              LIBRARIES Headroom::gpt2 nlohmann_json::nlohmann_json)
