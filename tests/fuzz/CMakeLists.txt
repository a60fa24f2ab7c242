# One libFuzzer program for each reader, as fuzz_<reader>. Only the preset `fuzz` builds them; the
# other presets list their sources for the linter.

add_library(fuzz_support STATIC support.cpp)
target_include_directories(fuzz_support PUBLIC ..)
target_link_libraries(fuzz_support PUBLIC Headroom::host_snapshots Headroom::text)
headroom_warnings(fuzz_support)

add_custom_target(fuzzers)
foreach(reader IN ITEMS safetensors npy bin examples chats tokenizer snapshot config adapter
                        bitsandbytes)
  add_executable(fuzz_${reader} ${reader}.cpp)
  target_link_libraries(fuzz_${reader} PRIVATE fuzz_support)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz_${reader} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  headroom_warnings(fuzz_${reader})
  add_dependencies(fuzzers fuzz_${reader})
endforeach()
target_link_libraries(fuzz_examples PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(fuzz_config PRIVATE Headroom::models)
target_link_libraries(fuzz_adapter PRIVATE Headroom::models)
target_link_libraries(fuzz_bitsandbytes PRIVATE Headroom::models Headroom::quantization
                                                nlohmann_json::nlohmann_json)
