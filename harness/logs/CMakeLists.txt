# upb is the static C library of Protocol Buffers. SQLite is loaded only when a database is read.
find_path(UPB_INCLUDE_DIR upb/wire/reader.h REQUIRED)
find_library(UPB_LIBRARY libupb.a REQUIRED)
find_path(SQLITE_INCLUDE_DIR sqlite3.h REQUIRED)

# It reads logs of millions of steps, so it is built at -O2, which the precompiled headers are not.
gradgate_library(logs LINK gradgate_common PRIVATE gradgate_model gradgate_trace ${UPB_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(gradgate_logs SYSTEM PRIVATE ${UPB_INCLUDE_DIR} ${SQLITE_INCLUDE_DIR})
target_compile_options(gradgate_logs PRIVATE $<$<CONFIG:Release>:-O2>)
target_compile_definitions(gradgate_logs PRIVATE NDEBUG) # As libupb.a was built: its structures differ without it.
