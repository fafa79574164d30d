add_test(NAME Dev.SetsUpOnceAndRecovers COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/setup_test.sh ${PROJECT_SOURCE_DIR})
set_tests_properties(Dev.SetsUpOnceAndRecovers PROPERTIES LABELS dev TIMEOUT 60)
