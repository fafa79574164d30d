# The page's files and plotly.js go into the program through the assembler, which takes no time over 5 MB.
set(GRADGATE_PLOTLY_JS "" CACHE FILEPATH "plotly.min.js; by default the one in Python's plotly package")
set(plotly ${GRADGATE_PLOTLY_JS})
if(NOT plotly)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python3_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('plotly').submodule_search_locations[0])"
    OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(plotly ${package}/package_data/plotly.min.js)
endif()
if(NOT EXISTS ${plotly})
  message(FATAL_ERROR "The dashboard needs plotly.min.js: run `${Python3_EXECUTABLE} -m pip install plotly`, "
                      "or name the file with -DGRADGATE_PLOTLY_JS=FILE")
endif()

set(assembly "")
set(embedded "")
# embed(NAME files...): the files, one after the other, as the C string gradgate_dashboard_NAME.
function(embed name)
  string(APPEND assembly ".global gradgate_dashboard_${name}\ngradgate_dashboard_${name}:\n")
  foreach(file ${ARGN})
    cmake_path(ABSOLUTE_PATH file)
    string(APPEND assembly ".incbin \"${file}\"\n")
    list(APPEND embedded ${file})
  endforeach()
  set(assembly "${assembly}.byte 0\n" PARENT_SCOPE)
  set(embedded ${embedded} PARENT_SCOPE)
endfunction()
embed(page page.html)
embed(style theme.css page.css)
embed(script dom.js looks.js overview.js grid.js charts.js cause.js cell.js compare.js history.js main.js)
embed(plotly ${plotly})

set(source ${CMAKE_CURRENT_BINARY_DIR}/files.cpp)
file(CONFIGURE OUTPUT ${source} CONTENT "asm(R\"asm(.pushsection .rodata\n@assembly@.popsection)asm\");\n" @ONLY)
set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${embedded}")
add_library(gradgate_dashboard_files STATIC ${source})
# A compiler cache does not know of the files that the assembler reads.
set_target_properties(gradgate_dashboard_files PROPERTIES CXX_COMPILER_LAUNCHER "" EXPORT_COMPILE_COMMANDS OFF)
