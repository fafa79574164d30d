find_package(CLI11 2.1 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gradgate ${sources})
gradgate_compile(gradgate)
gradgate_precompile(gradgate)
target_link_libraries(gradgate PRIVATE gradgate_gate CLI11::CLI11)
