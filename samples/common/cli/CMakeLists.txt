headroom_library(cli
  command_line.cpp
  flags.cpp
  plan.cpp
  program.cpp
  progress.cpp
  report.cpp
  signals.cpp
  table.cpp
  timeline_page.cpp
)
include(timeline/embed.cmake)
target_link_libraries(headroom_cli
  PUBLIC Headroom::core
  PRIVATE CLI11::CLI11 Headroom::models nlohmann_json::nlohmann_json)
# These run once and are mostly templates. Optimizing them would only slow the first build.
set_source_files_properties(command_line.cpp report.cpp timeline_page.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(command_line.cpp PROPERTIES
                            COMPILE_DEFINITIONS HEADROOM_VERSION="${PROJECT_VERSION}")
