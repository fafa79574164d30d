gradgate_test(probe)

add_test(NAME probe_python COMMAND python -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/python)
set_tests_properties(probe_python PROPERTIES LABELS probe TIMEOUT 600 ENVIRONMENT PYTHONPATH=${GRADGATE_SHARE_DIR}/python)
