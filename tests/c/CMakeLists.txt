foreach(name base interp parse verify)
    add_executable(test_${name} test_${name}.c)
    target_link_libraries(test_${name} tilewright)
    add_test(NAME ${name} COMMAND test_${name})
endforeach()

add_executable(test_passes test_passes.c arguments.c)
target_link_libraries(test_passes tilewright)
file(GLOB pass_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/ir/*.tw)
foreach(file ${pass_files})
    get_filename_component(pass ${file} NAME_WE)
    add_test(NAME pass_${pass} COMMAND test_passes ${pass} ${file})
endforeach()

foreach(isa ${TILEWRIGHT_ISAS})
    add_executable(test_maths_${isa} test_maths.c)
    target_link_libraries(test_maths_${isa} tilewright)
    target_compile_definitions(test_maths_${isa} PRIVATE TW_ISA_HEADER="cpu/prelude/${isa}.h")
    # Optimised in any build, as generated kernels are.
    target_compile_options(test_maths_${isa} PRIVATE -O2 -fno-strict-aliasing -Wno-psabi
                                                     -Wno-sign-conversion ${TILEWRIGHT_FLAGS_${isa}})
    add_test(NAME maths_${isa} COMMAND test_maths_${isa})
    set_tests_properties(maths_${isa} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
