# The recorder ships as source, so installing it needs no LibTorch. reference/ compiles it for the built-in trainer.

foreach(file recorder.cpp sketch.cpp json_text.hpp kept_weights.hpp gradgate/recorder.hpp gradgate/sketch.hpp)
  configure_file(${file} ${GRADGATE_SHARE_DIR}/recorder/${file} COPYONLY)
endforeach()
configure_file(gradgate-config.cmake ${GRADGATE_SHARE_DIR}/cmake/gradgate-config.cmake COPYONLY)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(${GRADGATE_SHARE_DIR}/cmake/gradgate-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(DIRECTORY ${GRADGATE_SHARE_DIR}/recorder ${GRADGATE_SHARE_DIR}/cmake DESTINATION share/gradgate
        COMPONENT recorder)
