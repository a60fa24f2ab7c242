# One libFuzzer program for each reader, as fuzz_<reader>. Only the preset `fuzz` builds them; the
# other presets list their sources for the linter.

# Of gpt2, only the readers are compiled.
get_target_property(sources headroom_gpt2 SOURCES)
list(FILTER sources INCLUDE REGEX "^(data|tokenizer)/")
list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/samples/common/gpt2/")
if(NOT HEADROOM_FUZZ)
  set(sources "")
endif()
add_library(fuzz_support STATIC support.cpp ${sources})
target_include_directories(fuzz_support
  PUBLIC .. $<TARGET_PROPERTY:headroom_gpt2,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(fuzz_support
  PUBLIC Headroom::host_snapshots
  PRIVATE nlohmann_json::nlohmann_json PCRE2::PCRE2)
headroom_warnings(fuzz_support)

add_custom_target(fuzzers)
foreach(reader IN ITEMS safetensors npy bin tokenizer snapshot)
  add_executable(fuzz_${reader} ${reader}.cpp)
  target_link_libraries(fuzz_${reader} PRIVATE fuzz_support)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz_${reader} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  headroom_warnings(fuzz_${reader})
  add_dependencies(fuzzers fuzz_${reader})
endforeach()
