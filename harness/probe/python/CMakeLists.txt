# The build tree links to the sources, so an edit to the probe needs no build.
file(MAKE_DIRECTORY ${GRADGATE_SHARE_DIR})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${GRADGATE_SHARE_DIR}/python SYMBOLIC)

install(DIRECTORY ./ DESTINATION share/gradgate/python
        FILES_MATCHING PATTERN "*.py" PATTERN py.typed PATTERN __pycache__ EXCLUDE)
