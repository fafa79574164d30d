add_subdirectory(python)
add_subdirectory(cpp)
